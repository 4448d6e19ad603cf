package verify

import (
	"errors"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/belljar/belljar/internal/jsonstream"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
)

// checkPages checks that what a public copy shows of each trial is what its journal holds.
func (c *checker) checkPages() error {
	if len(c.report.Problems) > 0 {
		return nil
	}
	for _, record := range c.projected {
		then := c.run.Until(record.Seq)
		for _, name := range slices.Sorted(maps.Keys(record.Payload.Files)) {
			if path.Dir(name) != "trials" {
				continue
			}
			var page struct {
				Trial  traces.Trial `json:"trial"`
				Answer *string      `json:"answer"`
			}
			var trace *traces.Trace
			file, err := os.DirFS(c.dir).Open(name)
			if err == nil {
				err = errors.Join(jsonstream.Read(file, &page), file.Close())
			}
			if err == nil {
				trace, err = derive.Recorded(then, page.Trial.ID, 0)
			}
			if err != nil {
				c.Problem(name, "%v", err)
			} else if len(changedFields(page.Trial, trace.Trial)) > 0 {
				c.Problem(name, "shows another trial than the journal holds")
			} else if !sameText(page.Answer, trace.Answer) {
				c.Mismatch(record.Record, "the answer in "+name, page.Answer, trace.Answer)
			}
		}
	}
	return nil
}

// sameText compares as JSON would, in which each byte that is not UTF-8 becomes one replacement character.
func sameText(a, b *string) bool {
	return (a == nil) == (b == nil) && (a == nil || *a == *b || *a == string([]rune(*b)))
}
