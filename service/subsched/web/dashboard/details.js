// The panel that explains a subscription or describes a cluster. The address says which.

import { address, go, panelHash } from "./address.js";
import { Poll } from "./api.js";
import { description } from "./description.js";
import { byId, show } from "./dom.js";
import { explanation } from "./explanation.js";
import { quiet, showAnswer } from "./parts.js";

const dialog = byId("details");
let shown = "";

const subject = () => ({ kind: address().get("kind"), name: address().get("name") });

function refresh(signal) {
  const { kind, name } = subject();
  const path = name.split("/").map(encodeURIComponent).join("/");
  return showAnswer(
    "details-body",
    kind === "Cluster" ? description(path, name, signal) : explanation(path, kind, signal),
  );
}

export const detailsPoll = new Poll(refresh, 1000);

export function followDetails() {
  const { kind, name } = subject();
  if (shown !== `${kind}/${name}`) {
    shown = `${kind}/${name}`;
    detailsPoll.answeredAt = null;
    show("details-body");
  }
  if (!name) {
    detailsPoll.stop();
    return dialog.close();
  }
  show("details-title", kind && quiet(`${kind} `), name);
  if (!dialog.open) dialog.showModal();
  detailsPoll.start();
}

byId("close").onclick = () => dialog.close();
dialog.onclose = () => {
  // It also closes when the address changes, and while a token is asked for.
  if (!dialog.open && subject().name && byId("sign-in").hidden) go(panelHash(null, null));
};
