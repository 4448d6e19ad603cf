// Package leaks looks through all that a subject can see, before any trial runs, for what would give the answer away:
// the text of oracles and rubrics, canaries, Git's history and files of instructions for agents.
//
// # What is a leak
//
// A rubric, a solution's answer or a grader's cell counts as an oracle, and each counts only where its own task can see it. A passage
// is eight words in a row, whatever their case and punctuation. A phrase is an oracle of fewer than 40 letters and digits, or of fewer
// than 80 in under eight words. A text holds "little else" if it has at most twice the oracle's size and 32 bytes.
//
//   - A canary is a leak anywhere but in its own arm, also in a file's name. No declaration under audit.intended excuses it.
//   - An oracle in a prompt, context or schema is a leak if that holds little else. As one of the choices, or within a longer text, it
//     is a caution.
//   - In the preamble, an arm's text, env or client.args, any passage of an oracle is a leak, and so is half of a rubric. A phrase that
//     is listed as a choice, or that several tasks share, is a caution.
//   - In the corpus or an image, half of an oracle or more is a leak. Less is a caution, and so is any amount in a file under sources.
//   - In an arm's files, an oracle is a leak only if every passage of it is there.
//   - In the starting workspace, an oracle is a leak only if all of it is there, exactly but for white space. The same holds in any
//     file for an oracle that is code or data.
//   - A phrase in a file is a leak only if the file holds little else. In an image's base, so is any oracle of fewer than 128 letters,
//     since system files hold many common lists.
//   - The very file, task list or protocol that an oracle was read from is a leak in any input folder. So is the very folder or file
//     that a solution was read from.
//   - A .git is a leak in the corpus, unless audit.forbid has git, which makes it a decoy. Elsewhere, or under corpus.require, it is a
//     caution.
//   - A client's instruction files and settings are cautions, except in an arm's files, where they are the treatment.
//
// An oracle of fewer than 16 bytes or 12 letters and digits is not searched for. Nor is a copy of a solution's files, or a solution in
// a built image. Text that is written without spaces is found only between ASCII spaces or punctuation.
package leaks
