// Package gateway stands between a subject and its model.
//
// A Batch holds what all trials share, and each session gets a Gateway. For each request, the Gateway chooses an upstream, applies
// the policy, reserves the worst-case cost and records the request, and only then forwards it (admit.go). On the way back it holds
// each tool use until the call is admitted (forward.go), so that caps hold before the fact. Last, it settles the cost and records
// the response (settle.go).
//
// # Admission
//
// A body is forwarded byte for byte, except for model.params, an added or lowered output limit, and a removed tool. It must be one JSON
// object with distinct keys, of at most 32 MiB, 100,000 messages and parts and 10,000 tools, with content nested at most 8 deep. After
// 1,000 refusals, or 64 MiB of them, a session ends at the cap on output. Counting tokens and moderation are supporting calls: they are
// no turns and are taken to be free, but count against budget.requests.
//
// A tool use is delivered whole or not at all. Of a response with more calls than the cap allows, those up to the cap are delivered,
// and the message is closed validly and read to its end for its usage. The admitted calls finish, and the next request is refused and
// recorded with their results. A tool use that the provider left unfinished at the output limit is no call and is left out.
//
// # Faults
//
// The kind of fault decides what becomes of the reservation and of the request:
//
//   - After 409, 429, 529 or another 5xx, or an error within a stream before any output, the reservation is released and the request is
//     sent again.
//   - With no connection, the reservation is released, no request is counted, and the request is sent again. If the session ends there,
//     no further trial starts.
//   - After a time-out (408, 499, 504 or 524), silence or only pings for model.timeout, a broken stream, or an error after some output,
//     the reservation is kept as uncertain and the request is sent again.
//   - After an invalid request, any other 4xx or 501, the reservation is released and the client gets the error. It may try
//     model.retries more times in a row.
//   - After a web page in place of a response, or a response above 64 MiB, the reservation is kept as uncertain and the client gets an
//     error.
//   - A bad key, an empty quota, a limit that asks for a pause of over 15 minutes, an unknown model or path, or a redirect releases the
//     reservation and stops the batch at once.
//   - A response with no usage, or only zeros, is kept as uncertain, and the session goes on.
//   - A charge above its reservation is charged in full, and stops the batch at once. So does a failure to write the evidence or the
//     ledger, in which case the request is not sent.
//   - An overflow of the context releases the reservation, unless the model had begun to answer or the status was 5xx.
//
// The pause before a resend is up to half a second at first and doubles to about a minute, so ten resends take two to four minutes. It
// is never shorter than the provider asks, in Retry-After or in the words of its error. A token count is sent again at most twice, and
// a request that meets an untrusted certificate never.
//
// The strict rules apply with model.retries: 0. Text then streams through, and only a tool use is held. After a failure the client's
// next request is refused, or for a command the next one of the same conversation. Only a 4xx, a 529, or a 503 with the provider's own
// error is taken to be free. Any other failure is uncertain, and is part of the trial's cost.
//
// # Whose time it is
//
// The model's time counts against caps.wall. A failed send does not, unless the failure is the subject's, and nor does a pause before a
// resend or a wait for the budget or the rate limit. Time still counts while another request of the session is being answered. A
// command could provoke these waits and work meanwhile, so for a command they are left out only as far as its container used no CPU.
// The session's record gives the time that was left out as waited_ms.
//
// If the wall cap comes during a send, belljar waits to learn whose time that was. If the send fails, the session goes on. If it
// succeeds, the client does not get the response and the trial is capped. Under the strict rules, or once a send has lasted twice
// model.timeout, the subject is stopped first. The trial is then capped if the response goes on. It is errored if the response fails,
// or stays silent for model.timeout or for 30 s longer than the whole of caps.wall.
package gateway
