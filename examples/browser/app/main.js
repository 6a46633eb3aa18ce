import { tidy } from "./items.js";

const form = document.querySelector("form");
form.addEventListener("submit", (event) => {
  event.preventDefault();
  const label = document.createElement("label");
  label.append(
    Object.assign(document.createElement("input"), { type: "checkbox" }),
    tidy(new FormData(form).get("item")),
  );
  document.querySelector("ul").appendChild(document.createElement("li")).append(label);
  form.reset();
});
