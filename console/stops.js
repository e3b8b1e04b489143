// The stop switch. Both directions ask first, and name what they act on.
/** @import { Child, Stop } from "./types.js" */
import { call } from "./api.js";
import { attempt, confirm } from "./dialogs.js";
import { code } from "./text.js";
import { button } from "./widgets.js";

const LASTING = "Running jobs are killed and their credentials revoked. Pending calls end, and new ones are denied " +
  "until someone resumes.";

/** @type {Record<string, string>} */
const CONSEQUENCES = {
  action: "Its job is killed and its credentials are revoked, or its wait ends. It cannot be resumed.",
  session: `This also covers the sessions that it has opened. ${LASTING}`,
  agent: `This covers all of its sessions. ${LASTING}`,
  all: LASTING,
};

/** @param {Stop} stop @returns {Child} */
export const subjectOf = ({ kind, name }) => (kind === "all" ? "all agents" : [`${kind} `, code(name)]);

/** @param {"stop" | "resume"} method @param {Stop} stop @param {() => Promise<void>} then */
function throwSwitch(method, { kind, name }, then) {
  return attempt(async () => {
    await call(method, { kind, name: kind === "all" ? undefined : name });
    await then();
  });
}

/** @param {string} label @param {Stop} stop @param {() => Promise<void>} then */
export function stopButton(label, stop, then, look = "") {
  return button(label, async () => {
    const question = ["Stop ", subjectOf(stop), "?"];
    if (await confirm(question, CONSEQUENCES[stop.kind], "Stop")) throwSwitch("stop", stop, then);
  }, `danger ${look}`);
}

/** @param {Stop} stop @param {() => Promise<void>} then */
export function resumeButton(stop, then) {
  return button("Resume", async () => {
    const consequence = "New calls are judged by the policy again. What the stop ended stays ended.";
    if (await confirm(["Resume ", subjectOf(stop), "?"], consequence, "Resume")) throwSwitch("resume", stop, then);
  }, "small");
}
