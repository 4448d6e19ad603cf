// Package derive turns the records and raw bytes of an attempt into its trace: the steps as the
// witnesses tell them, the answer, the counts and the status. It reads nothing but the run.
//
// What follows are today's rules, which an independent verifier must apply too. Package traces gives the records. An imported session
// has no exchanges, so its figures are read from its stdout as package importer says.
//
// # Turns and calls
//
// A turn is an exchange whose request was forwarded and is not from_tool, whose response has the status 200, and whose path (before any
// question mark) is one of those below. A body is one JSON object, or server-sent events with one object in each data line.
//
//   - Under /v1/messages, a complete tool use is a block whose type ends in tool_use, once its content_block_stop has come. The text is
//     that of the text blocks with their content_block_delta events. The usage is the message's, overwritten key by key by that of
//     message_delta, and it counts only after message_stop.
//   - Under /v1/responses, a complete tool use is an item whose type ends in _call, in response.output_item.done or in the final
//     output, counted once. The text is the content of the message items, and the usage is that of the final response.
//   - Under /v1/chat/completions, a complete tool use is each index of tool_calls, or each id where an index has several, once its
//     choice has finished. The text is the joined content, and the usage is the last one given.
//   - Under Google's :generateContent and :streamGenerateContent, a tool use is a part with a functionCall. Package modelapi/google has
//     the details.
//
// # Figures
//
// The measured sessions are those with the role subject or service.
//
//   - turns counts the turns of the measured sessions.
//   - calls counts the complete tool uses in their delivered bodies, except those that are named as the request's answer_tool. One that
//     is only in the answered body was withheld.
//   - tokens sums the usage in the answered bodies over the turns of all sessions, and is null if any is unknown. Anthropic's keys are
//     input_tokens, cache_read_input_tokens, cache_creation_input_tokens (with its cache_creation.ephemeral_1h_input_tokens counted
//     apart) and output_tokens. For OpenAI, input is the input or prompt total less the cached_tokens and cache_write_tokens of its
//     details. For Google, input is promptTokenCount less cachedContentTokenCount, and output includes thoughtsTokenCount.
//   - first_turn_input_tokens is all input of the first measured turn, cached or not.
//   - usd sums, over all forwarded requests, what the response says was charged, or what the request reserved where there is no
//     response and a send is open. For a turn with usage and no error, the charge is its tokens at the lock's prices, rounded up to a
//     nanodollar.
//   - failed_sends counts the send.failed records, and failed_sends_usd sums their charges.
//   - elapsed_ms sums the sessions that are the subject's or are timed. It is null if one of them has no end.
//   - bytes and words measure the answer, and are 0 if the subject gave none. Package internal/words has the rule for words.
//   - treatments and effort_missing follow from the subject's first request, its calls and its hooks. A public copy keeps the
//     original's.
//
// # The answer
//
// The answer comes from the subject's last session that has one. The first of these cases that fits decides:
//
//  1. If the attempt has an answer_file, it is that file under the session's dir, in the session's last files record of the set
//     workspace or answer that lists it.
//  2. If the client is a command, it is the session's stdout.
//  3. If a use of the answer_tool was delivered, it is the input of the last one.
//  4. Otherwise it is the texts of the last turn, joined by LF, unless that turn asks for a call. If the client's log names an earlier
//     turn's text as its result, it is that text.
//
// # The status
//
// The status is the first of these that fits:
//
//  1. It is interrupted if a fault or session.ended says so, if a session has no end, or if the subject never started and nothing else
//     explains that.
//  2. It is errored if a fault or session.ended says so, or if a replay.differed is in substance.
//  3. It is capped if a fault says so, or if a response or session.ended of a measured session has a cap. The cap budget counts in any
//     session, and so does any cap that ends a timed one. It is also capped if the answer has more than caps.words, if the answer file
//     is omitted, or if an answer that is graded as text exceeds 8 MiB.
//  4. It is failed if a fault or a measured session.ended says so, or if the subject's exit code is not 0, unless it was cut after its
//     result. It is also failed if the subject's log reports a failure, the subject spoiled its stream, the model refused, the answer
//     file is missing or the answer misses its schema.
//  5. It is rejected if the subject's stdout is not a stream that its client writes. Before the model's first turn, this comes before
//     failed.
//  6. Otherwise it is completed.
//
// The verdict and findings are those of package audit, and the scores those of package scoring/grade. The latest audit record replaces
// the verdict. An override replaces that, until an audit reaches another verdict than the one that was overridden.
package derive
