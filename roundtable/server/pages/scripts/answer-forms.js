// The form for each kind of pause. Each gives its `elements`, and `read`, which makes the body of the answer
// from the form's data and the button that was pressed. One that depends on all who ask also gives `update`.

import { argumentList, diffView, exact } from "./calls.js";
import { h, redraw } from "./dom.js";
import { InputError } from "./forms.js";
import { formatted } from "./markdown.js";
import { schemaFields } from "./schema-fields.js";

const DECLINE = "decline";
const ASSUMPTIONS_LISTED = 3;

export function answerForm(pause) {
  if (pause.calls.length) return decisions(pause);
  const form = ({ clarification, budget }[pause.kind] ?? elicitation)(pause);
  return { ...form, read: (data, pressed) => (pressed === DECLINE ? { action: DECLINE } : form.read(data, pressed)) };
}

function clarification({ options, missing_fields }) {
  const choose = (option, place) =>
    h("button.option", { value: place, formnovalidate: true }, shortcut(place + 1), phrase(option));
  const wanted = missing_fields.join(", ").replaceAll("_", " ");
  const placeholder = options.length ? "Or write your own" : `Your answer${wanted && `: ${wanted}`}`;
  const fallback = h("div.assumption");
  return {
    elements: [
      options.length > 0 && h("div.options", options.map(choose)),
      composer(placeholder, { required: true }),
      fallback,
    ],
    update: (pauses) => redraw(fallback, [...new Set(pauses.map((pause) => pause.assumption))], withoutAnswer),
    read: (data, pressed) => ({ text: pressed === "send" ? data.get("text") : options[pressed] }),
  };
}

function withoutAnswer(assumptions) {
  const shown = (text) => phrase(text ?? "The run goes on as best it can.");
  if (assumptions.length === 1) {
    const label = assumptions[0] ? "Accept the assumption" : "Skip the question";
    return [h("p", h("span.hint", "Without an answer: "), shown(assumptions[0])), decline(label)];
  }
  const listed = assumptions.slice(0, ASSUMPTIONS_LISTED).map((text, place) => [place > 0 && " · ", shown(text)]);
  const more = assumptions.length > ASSUMPTIONS_LISTED && ` and ${assumptions.length - ASSUMPTIONS_LISTED} more`;
  return [
    h("p", h("span.hint", "Without an answer, each has its own: "), listed, more),
    decline("Accept the assumptions"),
  ];
}

function budget({ answer_schema }) {
  const [[name, { exclusiveMinimum: cap, type }]] = Object.entries(answer_schema.properties);
  const step = type === "integer" ? 1 : "any";
  const input = h("input", { name: "cap", type: "number", min: cap, step, value: 2 * cap, required: true });
  return {
    elements: h(
      "div.actions.level",
      h("label.field", h("span", `New cap, in ${type === "integer" ? "tokens" : "dollars"}`), input),
      send("Raise the cap"),
      decline("Stop here"),
    ),
    read: (data) => ({ data: { [name]: Number(data.get("cap")) } }),
  };
}

function elicitation({ url, answer_schema }) {
  if (url) return visit(url);
  if (!answer_schema) return freeText();
  const { elements, read } = schemaFields(answer_schema);
  return {
    elements: [
      h("div.fields", elements),
      h("div.actions", send(elements.length ? "Send" : "Accept"), decline("Decline")),
    ],
    read: (data) => (elements.length ? { data: read(data) } : {}),
  };
}

// Only the server knows whether the tool needs words, or just a yes.
function freeText() {
  return { elements: [composer("Your answer"), h("div.actions", decline("Decline"))], read: optionalText };
}

function visit(url) {
  const link = h("a", { href: url, target: "_blank", rel: "noopener noreferrer", dir: "ltr" }, exact(url));
  // The address that a login ends at holds a code, so it is never kept as a draft.
  const input = h("input", { name: "text", autocomplete: "off", "data-unsaved": true });
  return {
    elements: [
      h("p.visit", /^https?:\/\//i.test(url) ? ["Open ", link] : ["This is no web address: ", h("code", exact(url))]),
      h("label.field", h("span", "After a login, paste the address that it ended at"), input),
      h("div.actions", send("Done"), decline("Decline")),
    ],
    read: optionalText,
  };
}

// One call takes one click. Several take a choice each, and are sent together.
function decisions({ calls, kind }) {
  const isInDoubt = kind === "unknown_outcome";
  const [yes, no] = isInDoubt ? ["Run it again", "Skip it"] : ["Approve", "Reject"];
  const isSingle = calls.length === 1;
  // A call in doubt may have taken effect, so repeating it must not look like the usual choice.
  const button = (value, look, label) => h("button", { value, class: !isInDoubt && look }, label);
  const buttons = () => [button("approve", "primary", yes), button("reject", "danger", no)];
  const radio = (place, value, label) =>
    h("label", { class: value }, h("input", { type: "radio", name: `decision-${place}`, value }), label);
  const radios = (place) => h("div.segments", radio(place, "approve", yes), radio(place, "reject", no));
  const shown = calls.map((call, place) => proposal(call, place, isSingle ? buttons() : radios(place)));
  return {
    elements: [shown, !isSingle && h("div.actions", send(`Send ${calls.length} decisions`))],
    read: (data, pressed) => ({
      decisions: calls.map(({ call_id, tool }, place) => {
        const decision = isSingle ? pressed : data.get(`decision-${place}`);
        if (!decision) throw new InputError(`Call ${place + 1}, ${tool}, has no decision yet.`);
        return { call_id, decision, reason: data.get(`reason-${place}`) };
      }),
    }),
  };
}

function proposal(call, place, controls) {
  // Not an input, in which Enter would press Approve.
  const reason = h("textarea", { name: `reason-${place}`, rows: 1, dir: "auto", placeholder: "Reason (optional)" });
  reason.ariaLabel = "Reason";
  return h(
    "div.proposal",
    { role: "group", "aria-label": `Call ${place + 1}, ${call.tool}` },
    h("code.tool", call.tool),
    argumentList(call.arguments, { foldLong: !!call.diff }),
    call.diff ? diffView(call.diff) : null,
    h("div.actions", reason, controls),
  );
}

function composer(placeholder, { required = false } = {}) {
  const field = { name: "text", rows: 1, dir: "auto", required, placeholder, "aria-label": "Your answer" };
  return h("div.composer.say", h("textarea", field), send("Send"));
}

const phrase = (text) => formatted(text, { inline: true });
const optionalText = (data) => (data.get("text").trim() ? { text: data.get("text").trim() } : {});
const send = (label) => h("button.primary", { value: "send", "data-default": true }, label);
const decline = (label) => h("button", { value: DECLINE, formnovalidate: true }, label);
const shortcut = (digit) => digit < 10 && h("kbd.keyboard", { "aria-hidden": "true" }, `${digit}`);
