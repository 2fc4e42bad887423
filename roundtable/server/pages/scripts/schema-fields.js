// A form for a tool's `answer_schema`. The server has the last word on whether the answer fits.

import { h } from "./dom.js";
import { InputError } from "./forms.js";

const INPUT_TYPES = { email: "email", uri: "url", date: "date" };
const YES_OR_NO = [
  { value: true, title: "Yes" },
  { value: false, title: "No" },
];

/** The `elements` to show, and `read`, which turns the form's data into the answer's. */
export function schemaFields(schema) {
  const fields = Object.entries(schema?.properties ?? {}).map(([key, given], place) => {
    const rules = flat(given, schema);
    const label = `${rules.title ?? inWords(key)}`;
    const about = { label, name: `field-${place}`, required: !!schema.required?.includes(key) };
    return { key, ...(rules.type === "array" ? listField : singleField)(rules, about, schema) };
  });
  const entries = (data) => fields.map(({ key, read }) => [key, read(data)]).filter(([, value]) => value !== undefined);
  return { elements: fields.map(({ element }) => element), read: (data) => Object.fromEntries(entries(data)) };
}

function singleField(rules, { label, name, required }) {
  const choices = rules.type === "boolean" ? YES_OR_NO : choicesOf(rules);
  const [control, parse] = choices.length ? chooser(rules, choices) : typed(rules, label);
  Object.assign(control, { name, required });
  return {
    element: h("label.field", caption("span", label, required), control, description(rules)),
    read: (data) => (data.get(name) === "" ? undefined : parse(data.get(name))),
  };
}

function listField(rules, about, schema) {
  const { label, name, required } = about;
  const choices = choicesOf(flat(rules.items, schema));
  if (!choices.length) return singleField(rules, about);
  const boxes = choices.map(({ value, title }, place) => {
    const checked = Array.isArray(rules.default) && rules.default.includes(value);
    return h("label.check", h("input", { type: "checkbox", name, value: place, checked }), h("bdi", title));
  });
  return {
    element: h("fieldset.field", caption("legend", label, required), boxes, description(rules)),
    read: (data) => (required || data.has(name) ? data.getAll(name).map((place) => choices[place].value) : undefined),
  };
}

function chooser(rules, choices) {
  const option = ({ value, title }, place) => h("option", { value: place, selected: value === rules.default }, title);
  return [h("select", h("option", { value: "" }, "Choose…"), choices.map(option)), (place) => choices[place].value];
}

function typed(rules, label) {
  if (rules.type === "number" || rules.type === "integer") {
    const step = rules.type === "integer" ? 1 : "any";
    return [h("input", { type: "number", step, min: rules.minimum, max: rules.maximum, value: rules.default }), Number];
  }
  if (rules.type === "array" || rules.type === "object") {
    return [h("textarea", { rows: 2, placeholder: `A JSON ${rules.type}` }), (text) => readJson(text, label)];
  }
  return [h("input", { type: INPUT_TYPES[rules.format] ?? "text", dir: "auto", value: rules.default }), String];
}

function readJson(text, label) {
  try {
    return JSON.parse(text);
  } catch {
    throw new InputError(`${label} is not valid JSON.`);
  }
}

function choicesOf(rules) {
  if (rules.enum) return rules.enum.map((value, place) => ({ value, title: `${rules.enumNames?.[place] ?? value}` }));
  const constants = branches(rules).filter((one) => one.const !== undefined);
  return constants.map((one) => ({ value: one.const, title: `${one.title ?? one.const}` }));
}

/** The rules, with "this or null" and a reference into `$defs` written out. */
function flat(given, schema) {
  const real = branches(given).filter((one) => one.type !== "null");
  const rules = { ...(real.length === 1 ? real[0] : {}), ...given };
  return { ...schema.$defs?.[rules.$ref?.replace("#/$defs/", "")], ...rules };
}

const inWords = (key) => key.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
const branches = (rules) => rules?.oneOf ?? rules?.anyOf ?? [];
const caption = (tag, label, required) => h(tag, h("bdi", label), !required && h("span.hint", " optional"));
const description = (rules) => (rules.description ? h("span.hint", { dir: "auto" }, rules.description) : null);
