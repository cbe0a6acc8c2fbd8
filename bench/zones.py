"""Fifty zones, awkward ones first: half-hour changes, changes at midnight, odd offsets, Ramadan."""

_REGIONS = {
    "Australia": "Lord_Howe Adelaide",
    "America": "New_York Santiago Havana St_Johns Nuuk",
    "Europe": "Berlin London",
    "Africa": "Casablanca Cairo",
    "Pacific": "Chatham Auckland Honolulu Fiji Kiritimati Easter Norfolk",
    "Asia": "Kathmandu Kolkata Tokyo Shanghai Tehran Jerusalem Beirut Gaza Dubai Singapore Seoul Yangon",
    "Atlantic": "Azores Reykjavik",
    "Antarctica": "Troll",
}
_MORE = {
    "America": "Los_Angeles Chicago Denver Halifax Anchorage Sao_Paulo Mexico_City Phoenix",
    "Europe": "Dublin Lisbon Helsinki Chisinau Moscow Istanbul",
    "Australia": "Sydney Perth",
    "Africa": "Lagos",
}
ZONES = [
    f"{region}/{city}"
    for regions in (_REGIONS, _MORE)
    for region, cities in regions.items()
    for city in cities.split()
]
