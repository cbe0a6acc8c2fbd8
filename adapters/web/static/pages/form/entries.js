// All the fields of a form, each with the state that it started from, and what is to be sent of them.

import { same } from "./controls.js";
import { fieldOf, textOf, valueOf } from "./fields.js";
import { statesOf, triggerValues, triggersField } from "./triggers.js";

// The server may work each of these out anew from an edit to the fields that it lists, unless it is sent with them.
const DEPENDS_ON = { target: ["session", "mode"], tz: ["cron", "calendar"] };
const CONFLICT = "Someone else has changed this since you began. Where you both have, saving keeps yours.";

/** `schedule` is what the form starts from. With `editing`, it is stored, and only changes to it are sent. */
export function entriesOf(table, schedule, editing) {
  const described = table.fields.filter((field) => !field.triggers.length && (!field.host_only || field.name in schedule));
  const trigger = triggersField(table, (zone) => fields.tz.show(zone));
  const fields = { trigger, ...Object.fromEntries(described.map((field) => [field.name, fieldOf(field, optionsOf(field))])) };
  const kindOf = (values) => table.triggers.find((name) => name in values);
  const namesOf = (kinds) => table.fields.filter(({ kind }) => kinds.includes(kind)).map(({ name }) => name);
  const base = {};
  let stored;

  function optionsOf({ name }) {
    if (name === "tz") return { placeholder: table.tz };
    return { fixed: editing && (name === "owner" || (name === "monitor" && Array.isArray(schedule.monitor))) };
  }

  const touched = (name) => !same(fields[name].state(), base[name]);

  /** Shows what is stored now in the fields that are untouched, and warns in those that both have changed. */
  function follow(latest) {
    stored = latest;
    const texts = described.map((field) => [field.name, textOf(field, latest[field.name], latest.tz)]);
    for (const [name, state] of [["trigger", statesOf(table, latest)], ...texts]) {
      if (!(name in base) || (!touched(name) && !same(state, base[name]))) fields[name].show(state);
      if (same(fields[name].state(), state)) base[name] = state;
      fields[name].setConflict(same(state, base[name]) ? "" : CONFLICT);
    }
  }

  function valuesOf(stateOf) {
    const own = described.filter((field) => !field.host_only).map(({ name }) => [name, valueOf(stateOf(name))]);
    return { ...Object.fromEntries(own), ...triggerValues(stateOf("trigger")) };
  }

  /** What was changed, and what the server would otherwise make different from what is shown. */
  function edits(values) {
    const before = valuesOf((name) => base[name]);
    const names = Object.keys(values).filter((name) => !same(values[name], before[name]));
    const ofTrigger = Object.keys(triggerValues(trigger.state()));
    const anyOf = (others) => others.some((name) => names.includes(name));
    if (names.includes("tz")) names.push(...namesOf(["time", "triggers"]).filter((name) => values[name])); // to read them in that zone
    if (anyOf(ofTrigger) && kindOf(values) !== kindOf(stored)) names.push(...ofTrigger); // another kind keeps nothing of the old one
    names.push(...Object.keys(DEPENDS_ON).filter((name) => anyOf(DEPENDS_ON[name])));
    return Object.fromEntries(names.map((name) => [name, values[name]]));
  }

  const parts = () => [trigger, ...trigger.parts(), ...described.map(({ name }) => fields[name])];

  follow(schedule);
  return {
    fields,
    follow,
    parts,
    /** The parts that are not finished, and so cannot be sent. */
    faulty: () => parts().filter((part) => part !== trigger && part.fault()),
    body() {
      const values = valuesOf((name) => fields[name].state());
      return editing ? edits(values) : Object.fromEntries(Object.entries(values).filter(([, value]) => value !== null));
    },
    /** The touched fields, as `restore` takes them. */
    typed: () => Object.keys(fields).filter(touched).map((name) => ({ name, base: base[name], state: fields[name].state() })),
    restore(typed) {
      for (const each of typed.filter(({ name }) => name in fields)) {
        fields[each.name].show(each.state);
        if (editing) base[each.name] = each.base;
      }
      if (editing) follow(stored);
    },
    /** The part that a refusal is about, if any. */
    partFor(error) {
      const isTriggers = table.fields.some(({ name, triggers }) => name === error.field && triggers.length);
      const own = trigger.partFor(error);
      const isMembers = isTriggers || (error.field === "tz" && own?.state() && error.message.includes(own.state()));
      return isMembers ? (own ?? trigger) : fields[error.field];
    },
  };
}
