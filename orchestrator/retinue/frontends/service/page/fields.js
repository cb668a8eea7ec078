// Inputs for the flat JSON Schema with which an MCP server asks for values.

import { html } from "./dom.js";

export function fieldsOf(schema) {
  const fields = Object.entries(schema?.properties ?? {}).map(([name, property]) => {
    const required = schema.required?.includes(name) ? "" : null;
    const [control, read] = controlFor(property, required);
    const hint = property.description ? html("span", { class: "quiet" }, property.description) : null;
    return { name, read, label: html("label", {}, property.title ?? name, control, hint) };
  });
  return {
    labels: fields.map(({ label }) => label),
    // A field that is left empty reads as undefined, which JSON leaves out.
    values: () => Object.fromEntries(fields.map(({ name, read }) => [name, read()])),
  };
}

function controlFor(property, required) {
  const { type, default: usual } = property;
  if (type === "boolean") {
    const box = html("input", { type: "checkbox", checked: usual === true && "" });
    return [box, () => box.checked];
  }
  const choices = choicesOf(property.items ?? property);
  if (choices) return selectFor(choices, type === "array", [usual].flat(), required);
  const isNumber = type === "number" || type === "integer";
  const limits = isNumber
    ? { type: "number", step: type === "integer" ? 1 : "any", min: property.minimum, max: property.maximum }
    : { minlength: property.minLength, maxlength: property.maxLength, placeholder: property.format };
  const input = html("input", { ...limits, required, value: usual });
  return [input, () => (input.value === "" ? undefined : isNumber ? input.valueAsNumber : input.value)];
}

const choicesOf = (property) =>
  property.enum?.map((value, index) => ({ const: value, title: property.enumNames?.[index] })) ??
  (property.oneOf ?? property.anyOf)?.filter((choice) => "const" in choice);

function selectFor(choices, isMultiple, usual, required) {
  const options = choices.map((choice, index) =>
    html(
      "option",
      { value: index, selected: usual.includes(choice.const) && "" },
      String(choice.title ?? choice.const),
    ),
  );
  const select = html(
    "select",
    { required, multiple: isMultiple && "" },
    !isMultiple && html("option", { value: "" }),
    options,
  );
  const chosen = () => choices.filter((_, index) => options[index].selected).map((choice) => choice.const);
  return [select, () => (isMultiple && chosen().length ? chosen() : chosen()[0])];
}
