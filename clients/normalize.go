package clients

import (
	"strings"

	"github.com/belljar/belljar/traces"
)

// ComparableResult gives the text by which the results of two calls count as the same. The call must have a result.
func ComparableResult(kind string, call *traces.Call) string {
	text, _ := NormalizeResult(kind, call.Result.String())
	if call.IsError != nil && *call.IsError {
		return "[marked as an error]\n" + text
	}
	return text
}

// NormalizeResult gives a call's result without the ids and timings that the client added,
// and those of the ids that the model could cite, in order.
func NormalizeResult(kind, result string) (normalized string, ids []string) {
	for _, pattern := range Of(kind).VaryingResults() {
		var out strings.Builder
		done := 0
		for _, match := range pattern.FindAllStringSubmatchIndex(result, -1) {
			for group, name := range pattern.SubexpNames() {
				from, to := match[2*group], match[2*group+1]
				if group == 0 || from < 0 {
					continue
				}
				if name == "id" {
					ids = append(ids, result[from:to])
				}
				out.WriteString(result[done:from])
				if name != "optional" { // That is a part which another run can lack.
					out.WriteString("…")
				}
				done = to
			}
		}
		result = out.String() + result[done:]
	}
	return result, ids
}
