// Package price turns tokens into dollars: what a response cost, the most that a request can cost, and the most that a run can.
//
// A reservation is a bound on the input at the dearest rate that can apply, plus the whole output limit. A trial's first request is
// reserved at the model's highest multiplier, and later ones at the highest that its responses have reported. The input is bounded as
// follows:
//
//   - Text counts one token for each byte after Unicode normalisation, plus 256 for the request, 16 for each part and 1,024 for tools.
//   - What one of the trial's last four requests held counts as the provider counted it then.
//   - Reasoning or a stored item that comes back counts as the output tokens that produced it.
//   - An image counts 8,192 tokens for Anthropic and Google, and 50,000 for OpenAI.
//   - A page of a PDF counts as an image, plus 8,192 for its text, up to the context window.
//   - Any other document, and a PDF whose pages cannot be counted, counts as the whole context window.
//
// Reasoning is charged as output. Where a server's total_tokens is above its input plus its output, so is the rest. Flex and batch
// service are charged in full unless the price has a multiplier for them.
package price
