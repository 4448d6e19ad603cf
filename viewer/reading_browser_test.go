package viewer

import (
	"context"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/runtest"
	"github.com/belljar/belljar/viewer/browsertest"
	"github.com/belljar/belljar/viewer/frame"
)

// reader is a person at either browser.
type reader struct {
	*testing.T
	browsertest.Browser
}

func (r reader) open(address string) {
	r.Helper()
	require.NoError(r, r.Open(address))
}

func (r reader) text(expression string) (text string) {
	r.Helper()
	value, err := r.Evaluate("String(" + expression + ")")
	require.NoError(r, err)
	require.NoError(r, json.Unmarshal(value, &text))
	return text
}

// leaveBy runs a script that goes to another page. The browser can leave before it answers, so only the next page shows success.
func (r reader) leaveBy(script string) { _, _ = r.Evaluate(script) }

// until waits for a condition to hold in a page that has loaded, across navigations.
func (r reader) until(condition string) {
	r.Helper()
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if holds, _ := r.Evaluate("document.readyState == 'complete' && !!(" + condition + ")"); string(holds) == "true" {
			return
		}
	}
	r.Fatalf("never held: %s; the page says %.600s", condition, r.text("location.href + document.body.innerText"))
}

// serve opens some runs, and returns the address of their top page and what stops their server.
func (r reader) serve(dirs ...string) (top string, stop func()) {
	var runs []*traces.Run
	for _, dir := range dirs {
		runs = append(runs, runtest.Open(r, dir))
	}
	server, err := frame.Listen(frame.Options{Address: "127.0.0.1:0"})
	require.NoError(r, err)
	ctx, stop := context.WithCancel(r.Context())
	go func() { _ = server.Serve(ctx, New(runs...)) }() // A failure shows as a page that does not load.
	r.open(server.URL())
	return r.text("location.href"), stop
}

// inView is a condition: the element of a selector can be seen without scrolling or unfolding.
func inView(selector string) string {
	return `[...document.querySelectorAll("` + selector + `")].some((e) =>
		e.checkVisibility() && e.getBoundingClientRect().top >= 0 && e.getBoundingClientRect().top < innerHeight)`
}

func TestReadingInChromium(t *testing.T) { readIn(t, browsertest.Chromium(t)) }

func TestSoakReadingInFirefox(t *testing.T) {
	testenv.Soak(t, "it needs a second browser")
	readIn(t, browsertest.Firefox(t))
}

func readIn(t *testing.T, browser browsertest.Browser) {
	for name, story := range map[string]func(reader){
		"search": searchOpensAHit, "long trial": linksReachEveryPage, "live": onlyALivePageSaysLive, "phone": pagesFitAPhone,
	} {
		t.Run(name, func(t *testing.T) { story(reader{t, browser}) })
	}
}

func searchOpensAHit(r reader) {
	dir, copied := busyRun(r.T), filepath.Join(r.TempDir(), "site")
	_, err := New(runtest.Open(r, dir)).Write(r.Context(), copied)
	require.NoError(r, err)
	top, _ := r.serve(dir)
	for _, page := range []string{top, "file://" + copied + "/index.html"} {
		for _, phrase := range []string{"IN-SYSTEM", "in-long-result"} {
			r.open(page)
			require.NoError(r, r.Type("/"+phrase+"\r"))
			r.until(`document.querySelector(".hits a")`)
			r.leaveBy(`document.querySelector(".hits a").click()`)
			r.until(`location.search.includes("find") && ` + inView("mark"))
			require.Equal(r, strings.ToLower(phrase), r.text(`document.querySelector("mark").textContent`))
			r.leaveBy(`history.back()`)
			r.until(`document.querySelector(".hits a") && document.querySelector("#search").value == "` + phrase + `"`)
		}
	}
}

func linksReachEveryPage(r reader) {
	w := runtest.Create(r, "t.a.1")
	a := runtest.Start(r, w, "t.a.1", traces.AttemptStarted{})
	a.Agent(traces.RoleSubject, "", "Go.")
	a.Turn("", manyCalls(140)...)
	a.End(traces.Finding{Rule: "late", Call: new(135), Verdict: traces.Suspect})
	top, _ := r.serve(runtest.Seal(r, w))
	r.open(strings.TrimSuffix(top, "/"))
	r.until(`document.querySelector("#result")`)
	r.open(top + "trials/t.a.1#call-130")
	r.until(inView("#call-130"))
	r.leaveBy(`location.hash = "#call-60"`)
	r.until(inView("#call-60"))
	require.NoError(r, r.Type("f"))
	r.until(`document.querySelector("#call-135:target")`)
	r.open(top + "trials/t.a.1/")
	r.leaveBy(`[...document.querySelectorAll("#calls a")].find((a) => a.text == "140").click()`)
	r.until(inView("#call-140"))
}

func onlyALivePageSaysLive(r reader) {
	w, running := study(r, "/trap")
	replaced := filepath.Join(r.TempDir(), "run")
	makeRun(r.T, replaced, "old")
	top, stop := r.serve(w.Run().Dir(), replaced)
	makeRun(r.T, replaced, "second")
	r.until(`document.querySelector("#runs").innerText.includes("second")`)
	r.open(top + "run-2/")
	makeRun(r.T, replaced, "third")
	r.until(`document.title.startsWith("third")`)

	r.open(top + "run-1/?q=echo")
	first := r.text(`document.querySelector(".clock").textContent`)
	r.until(`document.querySelector(".clock").textContent != "` + first + `"`)
	r.text(`document.querySelector("#search").value = "half typed"`)
	running.Turn("", call{Command: "echo new"})
	running.End()
	r.until(`document.querySelector(".hits").innerText.includes("echo new") && !document.querySelector(".clock")`)
	require.Equal(r, "half typed", r.text(`document.querySelector("#search").value`))
	r.until(`document.querySelector("#heading").innerText.includes("live")`)
	stop()
	r.until(`!document.querySelector("#heading").innerText.includes("live") && ` + inView("#offline"))
}

func pagesFitAPhone(r reader) {
	w, _ := study(r, "/trap")
	top, _ := r.serve(w.Run().Dir(), busyRun(r.T))
	require.NoError(r, r.Resize(390, 800))
	defer func() { require.NoError(r, r.Resize(1360, 900)) }()
	for _, page := range []string{"", "run-1/", "run-2/trials/t.a.1/", "run-1/compare/locks.baseline.1/locks.candidate.1.html"} {
		r.open(top + page)
		require.Empty(r, r.text(`[...document.querySelectorAll("main, table, td, .badge")]
			.filter((e) => e.getBoundingClientRect().right > innerWidth).map((e) => e.outerHTML.slice(0, 80))`), page)
	}
}
