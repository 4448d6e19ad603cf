package viewer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/scoring/tally"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
	"github.com/belljar/belljar/viewer/search"
)

const (
	mostHits = 200
	// indexedBytes is how much of each text the search of a static copy covers.
	indexedBytes = 64 << 10
)

type searchResults struct {
	Hits   []hit
	Trials int
	More   bool
	// Unread holds the error of each trial that could not be searched in full.
	Unread []fact
}

type hit struct {
	Trial, Where, URL string
	search.Match
}

// searchCache keeps what the latest phrase found in each trial, so that following a live run searches only the trials that changed.
type searchCache struct {
	phrase string
	hits   sync.Map // []hit, by the state of the trial
}

// texts lists all that an attempt's pages show.
func (t *trialView) texts() ([]search.Text, error) {
	texts := search.Texts(t.run, t.trace)
	answers, err := t.scanAnswers()
	for _, answer := range answers {
		texts = append(texts, search.Text{Title: "Scan", Part: answer.Question.Title(), Anchor: "scans", Read: search.Fixed(answer.Reason)})
	}
	return texts, err
}

// textLink leads to a page that shows the whole of a text.
func (t *trialView) textLink(text search.Text, body string) string {
	switch {
	case text.Step > 0 && (text.Echoes || !isBrief(body)):
		return t.link("trials/%s/step-%d.html#step", t.slug, text.Step)
	case text.Step > 0:
		return t.stepLink(text.Step - 1)
	case text.Key != "" && (text.IsPatch || clip(body, briefLines, briefBytes, nil).More != ""):
		return t.link("trials/%s/text-%s.html#text", t.slug, text.Key)
	case text.AtEnd:
		return t.sessionLink(text.Session, sessionEnd)
	case text.Session != nil:
		return t.sessionLink(text.Session, sessionStart)
	}
	return t.pageLink(t.slug, 1, text.Anchor)
}

// textPage shows one text whole.
func (t *trialView) textPage(key string) (*response, error) {
	for _, text := range search.Texts(t.run, t.trace) {
		if key == "" || text.Key != key {
			continue
		}
		body, err := text.Read()
		if err != nil {
			return nil, err
		}
		shown := clipWhole(body, nil)
		shown.IsPatch = text.IsPatch
		return renderHTML("text.html", struct {
			page
			Heading string
			Body    excerpt
		}{t.subpage(text.Where()), text.Where(), shown})
	}
	return nil, errNotFound
}

// eachText visits the texts of a trial that can be read, and returns the first error of those that cannot.
func (v *renderer) eachText(id string, visit func(t *trialView, text search.Text, body string)) error {
	trace, err := derive.Recorded(v.run, id, 0)
	if err != nil {
		return err
	}
	t := v.newTrialView(v.slug(id), trace)
	texts, first := t.texts()
	for _, text := range texts {
		if body, err := text.Read(); err != nil {
			first = cmp.Or(first, err)
		} else if body != "" {
			visit(t, text, body)
		}
	}
	return first
}

func (v *renderer) searchTrial(trial traces.Trial, cache *searchCache, phrase search.Phrase) (hits []hit, err error) {
	results, err := v.results()
	if err != nil {
		return nil, err
	}
	key := v.key(trial)
	for _, scan := range results.Scans {
		key += fmt.Sprint(" ", len(scan.Answers))
	}
	if known, ok := cache.hits.Load(key); ok {
		return known.([]hit), nil
	}
	own, lastTitle := *v, "" // Trials are searched side by side, and a renderer notes its links.
	own.links = nil
	err = own.eachText(trial.ID, func(t *trialView, text search.Text, body string) {
		if len(hits) > mostHits || text.Echoes && text.Title == lastTitle {
			return
		}
		if match, found := phrase.In(body); found {
			page, anchor, _ := strings.Cut(t.textLink(text, body), "#")
			hits = append(hits, hit{trial.ID, text.Where(), page + "?find=" + url.QueryEscape(cache.phrase) + "#" + anchor, match})
			lastTitle = text.Title
		}
	})
	if err == nil {
		cache.hits.Store(key, hits)
	}
	return hits, err
}

func (v *renderer) search(text string, chosen []*tally.Scored) (*searchResults, error) {
	v.mu.Lock()
	if v.searched == nil || v.searched.phrase != text {
		v.searched = &searchCache{phrase: text}
	}
	cache := v.searched
	v.mu.Unlock()
	result, phrase := &searchResults{}, search.NewPhrase(text)
	for batch := range slices.Chunk(chosen, min(runtime.GOMAXPROCS(0), 4)) {
		found, failed := make([][]hit, len(batch)), make([]error, len(batch))
		var group sync.WaitGroup
		for i, t := range batch {
			group.Go(func() { found[i], failed[i] = v.searchTrial(t.Trial, cache, phrase) })
		}
		if group.Wait(); v.ctx.Err() != nil {
			return nil, v.ctx.Err()
		}
		for i, t := range batch {
			if failed[i] != nil && len(result.Unread) < mostHits {
				result.Unread = append(result.Unread, fact{Name: t.ID, Value: failed[i].Error()})
			}
			taken := min(len(found[i]), mostHits-len(result.Hits))
			result.Hits, result.Trials = append(result.Hits, found[i][:taken]...), result.Trials+min(taken, 1)
			if result.More = taken < len(found[i]); result.More {
				return result, nil
			}
		}
	}
	return result, nil
}

// searchIndex is a script, because a page that was opened from disk can load no other data.
func (v *renderer) searchIndex() (*response, error) {
	var store spill.Store
	var earlier []io.Reader // the pieces before out
	out := bytes.NewBufferString("window.searchTexts = [\n")
	for _, planned := range v.run.Started.Plan {
		err := v.eachText(planned.ID, func(t *trialView, text search.Text, body string) {
			entry, _ := json.Marshal([]any{ // Strings always can be.
				plain.Line(planned.ID), plain.Line(text.Where()), t.textLink(text, body), plain.Text(body[:min(len(body), indexedBytes)]),
				text.Echoes,
			})
			out.Write(append(entry, ",\n"...))
			if out.Len() > 1<<20 {
				earlier = append(earlier, store.Keep(spill.TextOf(out.String())).Reader())
				out.Reset()
			}
		})
		if err != nil {
			v.problems = append(v.problems, fmt.Errorf("the search of %s: %w", planned.ID, err))
		}
	}
	out.WriteString("];\n")
	return &response{contentType: "text/javascript; charset=utf-8", body: io.MultiReader(append(earlier, out)...)}, nil
}
