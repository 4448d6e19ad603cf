// Package scan has a model answer yes-or-no questions about every trace of a run, without learning its arm.
// It plans the model's sessions, checks and records their answers, and counts those by arm. It starts no container itself.
//
// The model reads the task's prompt, the subject's thinking and messages, each call with its result and up to 12 of the kernel's
// events, the diff and the answer. For a command it also reads standard error. It gets no check's result, no verdict, and nothing that
// names the arm. Calls and results are never cut: a trace of more than 200 kB, or one that is too long for the model's context, is read
// in parts, and a last session answers from the notes on all of them. All prompts of a batch are held in memory.
//
// Each batch of sessions is a run of its own, in RUN.scans/1, RUN.scans/2 and so on. The scanned run keeps the answers in scan records,
// which cite the seal of that run. A public copy keeps the questions, labels and places, and withholds the quotes and reasons.
package scan
