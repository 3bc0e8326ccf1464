// Starts the views, and connects to the daemon. Each view is a folder beside this file.
import { connect } from "./common/connection.js";
import { showAddressedView } from "./common/router.js";
import { say } from "./common/toast.js";
import "./now/now.js";
import "./history/history.js";
import "./teach/teach.js";
import "./settings/settings.js";

const login = document.querySelector("#login");

function askForToken(isNeeded) {
  login.hidden = !isNeeded;
  document.body.classList.toggle("locked", isNeeded);
}

login.onsubmit = async (event) => {
  event.preventDefault();
  const token = login.elements.token.value.trim();
  const response = await fetch("login", { method: "POST", body: token });
  if (!response.ok) say("That is not the token.");
};

// So a failed request needs no handler of its own to be reported.
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  say(event.reason.message);
});

showAddressedView();
connect(askForToken);
