// Package blind lets people or a model mark answers against a rubric without knowing which arm gave them.
// Prepare puts each answer in a packet under a random id, Import checks and records a sheet of marks,
// and Marks turns the recorded marks into scores.
//
// # A folder of packets
//
// The folder packets/ that "belljar blind" writes has a guide in README.txt, the list of packets in packets.json, and an empty sheet as
// sheet.csv and sheet.json. Each packet is a folder p-xxxxxxxx with these files:
//
//   - answer.txt is the first 8 MiB of the answer, byte for byte.
//   - task.txt is the task's prompt, with those of the task's own text files that it names.
//   - oracle.txt, rubric.txt and sources/ are what the protocol gives for the task.
//   - notes.txt lists what the answer says was read or run, and no witness saw.
//   - diff.txt, checks.txt and calls.txt are the work, where it is shown. The diff has up to 512 KiB, and only names further, binary
//     and very large files. Of a check's stream over 256 KiB, the start and the end are given.
//
// No packet holds an arm's name or text, a status, a hash, a time, a token count or a cost. A public copy withholds the excerpts and
// reasons of marks that were given with the work shown.
package blind
