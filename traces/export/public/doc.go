// Package public writes a copy of a run that is fit to publish. Host paths, user names and credentials
// become placeholders, opaque ids are hashed, and private inputs are left out. The copy is a sealed
// run of its own, which names the seal that it came from.
//
// # The files of a copy
//
// The copy's last record before its packs and its seal is projected. It has the original's seal, head and lock hashes, the
// transformation (belljar-public/2, and belljar-public/1 in the first release), the unproved trials, and the hash of each of these
// files:
//
//   - public.json has the redactions, the withheld inputs, and under blobs each changed blob's sha256, len, original_sha256 and
//     redactions.
//   - trials/ID.json has the trial, its answer and steps, the retained answer's length as len, and the answer's redactions and
//     original_answer_sha256.
//
// Each file declares its format (1), its transformation, the original_seal, and as original_sha256 the hash of the last original record
// that it draws on.
//
// In the copy, words, bytes and len are those of the retained text, and the lock names the redacted inputs. Verdicts, findings and
// prompt hashes stay the original's. "belljar grade" refuses to run a check whose variables are withheld, and a replay gives the
// subject the placeholders.
//
// # Placeholders
//
//   - <host-path> and <home> stand for this machine's home, working, state and run folders, and for any /home/NAME, /Users/NAME or
//     C:\Users\NAME.
//   - <user> stands for the names of this account and host, and for the user of an imported trace. <email> stands for a mail address.
//   - <env> stands for a value of the env of the protocol, or of its arms, checks, services and Harbor tasks.
//   - <credential> stands for what the default rules of gitleaks find, for passwords in assignments, options and addresses, for
//     authorization headers, cookies and webhook addresses, and for the values of this process's *_KEY, *TOKEN, *SECRET and *PASSWORD
//     variables.
//   - <private> stands for a private input, and for all output of an evaluator or contract check that had one.
//   - <redacted> stands for a text that was given with --redact.
//   - An opaque id is replaced by the start of its hash, whether it is a value, a key or part of a path.
//
// A second text of one kind is <home-2>, and so on. Texts are also found within nested JSON strings and across the events of a stream.
//
// # Where a text is replaced
//
// A value such as 1 or an oracle such as 42 can stand in a run by chance, so its form decides where it is replaced.
//
//   - Any variable's value is replaced after the variable's name, as in N=1, and in the output of a command that names the variable.
//   - A value of 6 characters or more is replaced everywhere, and from 8 also in hex or base64. A plain word needs 8 characters unless
//     its variable is named as a secret, and is not looked for in those encodings. A number needs 12. This rule leaves out loopback
//     addresses, paths such as /work/src, and the names of the protocol's own tasks, arms and models.
//   - Any private input is replaced where a file or another input is that text and nothing else. A public folder's file with that text
//     is withheld, and so is the text in the output of a command that names the file.
//   - A private input of 16 bytes or more, or a code of 8 with letters and digits, is replaced everywhere, with either kind of line
//     end. A file of a private folder is known only by its hash if it is over 1 MiB, and stays if it repeats a file that the subject
//     was given.
//   - A line of 24 bytes or more from a private input is replaced in notes, in marks and in the trials that reached that input.
//   - A canary is replaced everywhere, also in hex or base64, provided that the run holds it.
//
// So a short oracle still shows in a right answer, and in a grader that spells it out. The names of private files stay in the list of
// withheld inputs, in control and experiment records, and in findings.
//
// # Refusals
//
// A trial whose answer or graders lose an oracle or a variable's value keeps its recorded status and scores, and is listed as unproved.
// For any other redaction, nothing is written if the text or its placeholder overlaps a grading pattern's match in an answer, if a
// status, a count of calls or turns or a score would change, or if the copy would not verify.
package public
