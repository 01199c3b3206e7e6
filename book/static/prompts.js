// The questions that labkit._authoring.book_cells writes. Nothing is stored or sent.

function replyTo(form, button) {
  if (button.dataset.reply) return button.dataset.reply;
  const { within, known, other } = JSON.parse(button.dataset.replies);
  const answer = form.querySelector("input").valueAsNumber;
  const match = known.find(([value]) => Math.abs(value - answer) <= within + 1e-9);
  return match ? match[1] : other.replace("{answer}", answer);
}

// The predictions about one run come directly before its fold.
function groups() {
  const found = [];
  let forms = [];
  for (const element of document.querySelectorAll("form.prompt, details.result")) {
    if (element.matches(".quiz")) found.push({ forms: [element] });
    else if (element.matches("form")) forms.push(element);
    else {
      found.push({ forms, fold: element });
      forms = [];
    }
  }
  return found;
}

document.addEventListener("DOMContentLoaded", () => {
  for (const { forms, fold } of groups()) {
    const replies = new Map();
    const reveal = () => {
      for (const form of forms) {
        form.querySelector("fieldset").disabled = true;
        form.querySelector(".reply").innerHTML = replies.get(form) ?? "";
      }
      if (fold) fold.open = true;
    };
    // A reader can also open the fold without answering.
    fold?.addEventListener("toggle", () => fold.open && reveal());
    for (const form of forms) {
      form.addEventListener("submit", (event) => {
        event.preventDefault();
        event.submitter.classList.add("chosen");
        replies.set(form, replyTo(form, event.submitter));
        form.querySelector("fieldset").disabled = true;
        // One reply could give away the answer to the next question.
        form.querySelector(".reply").textContent = "Answer the other questions to see the result.";
        if (replies.size === forms.length) reveal();
      });
    }
  }
});
