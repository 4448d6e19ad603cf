// Package upstream is where an admitted request gets its response: from a live provider, a script or a recording.
//
// The gateway chooses an Upstream for each request and treats them all alike. Each does its own billing,
// so only the live one knows of keys, prices, rate limits and the ledger.
//
// # Headers and secrets
//
// The protocol's model.headers replace the client's and belljar's own of the same name, except that anthropic-beta and openai-beta add
// to the client's. If a header names the key's own variable, the key goes in that header alone. A redirect is never followed.
//
// A key that the provider echoes, plainly, escaped or in base64, is hidden before anything is delivered, recorded or printed. A
// response that spells it over several events is cut off before the 24th character.
package upstream
