import { post } from "./api.js";
import { setUpChoices } from "./choices.js";
import { find } from "./dom.js";
import { leaveFor, onSubmit } from "./forms.js";

const form = find("#launch");
const choices = setUpChoices(form, "launch");

onSubmit(form, async (data) => {
  const run = await post("runs", {
    task: form.elements.task.value,
    force_panel: data.has("force_panel"),
    ...(await choices.read(data)),
  });
  choices.forget();
  await leaveFor(`runs/${run.id}`);
});
