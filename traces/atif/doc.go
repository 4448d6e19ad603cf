// Package atif reads the Agent Trajectory Interchange Format, v1.0 to v1.8, and writes v1.7.
// What belljar knows beyond the format goes under extra.belljar.
//
// # Writing
//
//   - The text that was added to the system prompt is a system step, and the prompt is a user step.
//   - A turn is an agent step with its calls and results. The turns of a run that belljar made have their time, tokens and cost.
//   - A sub-agent or a reviewer is an entry of subagent_trajectories.
//   - The trial's record, its answer and the run's seal are under the trajectory's extra.belljar.
//   - A withheld call is under its step's extra.belljar.withheld_calls, and a result that is an error has extra.belljar.is_error.
//   - A call's input that is not an object is written as arguments.input, and marked by extra.belljar.wrapped.
//
// # Reading
//
//   - The files that a trajectory names as its sub-agents or its continuation join its trial, if they lie in or under its folder.
//     Others are reported and never opened.
//   - Steps that are marked is_copied_context are shown, but count nothing.
//   - Results without a source_call_id go to a step's calls in order, if there are as many of each. Otherwise they are kept as notices.
//   - Tokens and cost are the final_metrics of a file that stands alone. A file that names others or holds copied context counts its
//     own steps, because its totals can cover those too.
//   - A trial that belljar exported with any status but completed comes back as failed, with the old status in its reason.
//   - An image or a sound becomes a line of text with its path. Other tools' extra fields, tool definitions and metrics of single steps
//     stay in the imported file's raw bytes, and are not exported again.
package atif
