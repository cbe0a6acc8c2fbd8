"""What callers give wakeful and get from it."""
