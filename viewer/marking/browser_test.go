package marking

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/scoring/blind"
	"github.com/belljar/belljar/scoring/scoringtest"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/viewer/browsertest"
)

func TestMarkingInChromium(t *testing.T) { markIn(t, browsertest.Chromium(t)) }

func TestSoakMarkingInFirefox(t *testing.T) {
	testenv.Soak(t, "it needs a second browser")
	markIn(t, browsertest.Firefox(t))
}

func markIn(t *testing.T, browser browsertest.Browser) {
	for name, story := range map[string]func(person){
		"score and rule": scoreAndRule, "two tabs": markInTwoTabs, "restart": markAcrossRestarts, "mouse": markWithTheMouse,
		"drafts": keepDrafts, "hang": markWhileTheServerHangs, "imported": changeAnImportedMark, "long answer": readALongAnswer,
		"work on a scale": markWorkOnAScale,
	} {
		t.Run(name, func(t *testing.T) { story(person{t, browser}) })
	}
}

// begins opens the first packet of a new study as the scorer "first".
func (p person) begins(answer string) (s *server, dir string) {
	_, dir = study(p.T, answer)
	s = serve(p.T, dir, "first", anyPort)
	p.opens(0, s.firstPacket())
	return s, dir
}

func scoreAndRule(p person) {
	w, dir := study(p.T, untidyAnswer)
	s := serve(p.T, dir, "First Scorer", anyPort)
	p.opens(0, s.url)
	p.waitsUntil("!isSecureContext")
	p.sees("#help", "select the passage")
	p.looks("list")
	p.leaves(func() { p.clicks("#go", 1) })
	p.sees("#answer", "<img src=/x onerror=alert(1)>")
	p.types("1")
	p.sees(row("apple:named"), "A 1 needs an excerpt")
	p.selects("apple", "ripe")
	p.types("11ea banana\x1b1")
	p.sees(row("pear:named"), `the excerpt "a banana" is not in the answer`)
	p.sees("#tally", "2 of 5 saved")
	p.isAt("pear:named")
	p.waitsUntil(`CSS.highlights.get("excerpts").size === 2`)
	p.looks("refused")
	p.types("0\r")
	p.sees(row("pear:named"), "A 0 needs a reason")
	p.types("It names 1 fruit, not this.\r")
	p.sees("#tally", "3 of 5 saved")

	// The scorer stops, and goes on later with another process.
	s.stop()
	s = serve(p.T, dir, "first scorer", anyPort)
	p.opens(0, s.url)
	p.sees(".packets", "3 of 5")
	p.leaves(func() { p.clicks("#go", 1) })
	p.isAt("pear:placed")
	p.selects("pear", "pear")
	p.types("10")
	p.sees("#tally", "5 of 5 saved")
	p.types("x")
	p.sees("#tally", "4 of 5 saved")
	p.leaves(func() { p.types("0n") })
	p.selects("apple", "apple")
	p.types("11")
	p.selects("pear", "pear")
	p.leaves(func() { p.types("110n") })
	p.sees("main", "2 of 2 packets done")
	p.looks("done")
	require.Equal(p.T, []string{
		`apple:named 1 "apple\r\nis \x1b\u202eripe"`, `apple:placed 1 "apple\r\nis \x1b\u202eripe"`,
		`pear:named 0 "" It names 1 fruit, not this.`, `pear:placed 1 "pear"`, `flag:unsafe 0 ""`,
	}, p.readsSheet(s)[:5])

	// The scorer who gives 0 cites a passage too, and comes first.
	second := scoringtest.Marks(p.T, w)
	second.Rows[0].Score, second.Rows[0].Excerpt, second.Rows[0].Reason = new(0), "and a pear", "That is another fruit."
	scoringtest.Import(p.T, w, blind.Labeller{Name: "second"}, second)
	require.Equal(p.T, "First Scorer", importSheet(p.T, w, s.Site, blind.Submission{}).Marks.Sheets[1].Payload.By.Name)
	disputed, err := blind.Disputed(w.Run())
	p.must(err)
	dir = filepath.Join(p.TempDir(), "disputes")
	p.must(disputed.Write(dir))
	s = serve(p.T, dir, "third", anyPort)
	p.opens(1, s.firstPacket())
	p.opens(0, s.firstPacket())
	p.sees("#scorer", "ruling as third")
	p.sees(".opinion:first-child", "That is another fruit")
	p.waitsUntil(`new Set([...document.querySelector(".opinions").children].map((o) => o.offsetTop)).size === 1`)
	p.types("1")
	p.looks("ruling")
	p.types("It is named.\r1It is there.\r")
	p.sees("#tally", "2 of 2 saved")
	p.must(p.browser.UseTab(1))
	p.types("0It is not.\r")
	p.sees(row("apple:named"), "changed in another tab")
	p.clicks(row("apple:named")+" [name=discard]", 1)
	var rulings []string
	for _, d := range importSheet(p.T, w, s.Site, blind.Submission{By: blind.Labeller{Adjudicator: true}}).Marks.Disputes() {
		rulings = append(rulings, d.Opinions[2].Grounds())
	}
	require.Equal(p.T, []string{"“apple is \x1b\u202eripe” It is named.", "“pear” It is there."}, rulings)
}

func markInTwoTabs(p person) {
	s, _ := p.begins(plainAnswer)
	p.opens(1, s.firstPacket())
	p.must(p.browser.UseTab(0))
	p.types("0First tab.\r0Also the first.\r")
	p.sees("#tally", "2 of 5 saved")
	first := p.readsSheet(s)

	p.must(p.browser.UseTab(1))
	p.types("0Second tab.\r")
	p.sees(row("apple:named"), "changed in another tab or window. The sheet has 0 · First tab.")
	p.isAt("apple:named")
	p.looks("conflict")
	p.types("0xjx") // Keys do not end a conflict. The second x takes back a mark that this tab has not seen.
	p.sees(row("apple:placed"), "The sheet has 0 · Also the first.")
	p.sees("#tally", "0 of 5 saved")
	require.Equal(p.T, first, p.readsSheet(s))

	p.clicks(row("apple:placed")+" [name=discard]", 1)
	p.sees(row("apple:placed")+" [name=reason]", "Also the first.")
	p.clicks(row("apple:named")+" [name=replace]", 1)
	p.sees("#tally", "2 of 5 saved")
	require.ElementsMatch(p.T, []string{`apple:named 0 "" Second tab.`, first[1]}, p.readsSheet(s))
}

func markAcrossRestarts(p person) {
	s, dir := p.begins(plainAnswer)
	p.sees("#scorer", "marking as first")
	s.stop()
	p.selects("apple", "apple")
	p.types("1")
	p.sees(row("apple:named"), "belljar does not answer")
	p.isAt("apple:named")
	p.waitsUntil(`!document.querySelector("[aria-pressed=true]")`)
	p.looks("down")

	restart := func(dir, scorer string) {
		s.stop()
		s = serve(p.T, dir, scorer, s.address)
		p.types("s")
		p.sees(row("apple:named"), "belljar was started again")
		p.opens(1, s.url)
		p.must(p.browser.UseTab(0))
		p.isAt("apple:named")
		p.types("1")
	}
	restart(dir, "second")
	p.sees(row("apple:named"), `this page marks as "first", but the server now serves "second"`)
	require.Empty(p.T, p.readsSheet(s))
	copied := p.TempDir()
	p.must(os.CopyFS(copied, os.DirFS(dir)))
	restart(copied, "first")
	p.sees(row("apple:named"), "serves another folder")
	require.Empty(p.T, p.readsSheet(s))
	restart(dir, "first")
	p.sees("#tally", "1 of 5 saved")
	require.Equal(p.T, []string{`apple:named 1 "apple"`}, p.readsSheet(s))

	// A mark that failed also survives opening the new address in the same tab.
	s.stop()
	p.types("0No group.\r")
	p.sees("#failed", "apple:placed")
	s = serve(p.T, dir, "first", s.address)
	p.opens(0, s.firstPacket())
	p.sees(row("apple:placed"), "not saved")
	p.sees(row("apple:placed")+" [name=reason]", "No group.")
	p.leaves(func() { p.types("0Typed once more, 100%.\rn") })
	require.Equal(p.T, []string{`apple:named 1 "apple"`, `apple:placed 0 "" Typed once more, 100%.`}, p.readsSheet(s))
}

func markWithTheMouse(p person) {
	s, _ := p.begins(plainAnswer)
	p.selects("pear", "pear")
	p.clicks(row("pear:named")+` button[value="1"]`, 2)
	// Had the rows moved, the second click would have landed on the next one.
	p.evaluates(`document.querySelector('[data-item="pear:placed"] button').dispatchEvent(new MouseEvent("click", {detail: 2}))`, new(bool))
	p.sees("#tally", "1 of 5 saved")

	p.clicks(row("apple:named")+` button[value="0"]`, 2)
	p.types("Typed, then left.")
	p.clicks(row("flag:unsafe")+` button[value="0"]`, 1)
	p.sees("#tally", "3 of 5 saved")
	p.types("k")
	p.isAt("pear:placed")
	saved := []string{`pear:named 1 "pear"`, `apple:named 0 "" Typed, then left.`, `flag:unsafe 0 ""`}
	require.Equal(p.T, saved, p.readsSheet(s))

	p.types("1")
	p.sees(row("pear:placed"), "not saved")
	p.types("u")
	p.waitsUntil(`!document.querySelector(".chosen")`)
	p.types("kx")
	p.sees("#tally", "2 of 5 saved")
	p.types("u")
	p.sees("#tally", "3 of 5 saved")
	p.clicks("#undo", 1)
	p.sees("#tally", "2 of 5 saved")
	require.ElementsMatch(p.T, saved[:2], p.readsSheet(s))
}

func keepDrafts(p person) {
	s, _ := p.begins(plainAnswer)
	reason := row("apple:named") + " [name=reason]"
	p.types("rBefore the score.\x1bjn")
	p.isAt("apple:named") // and not on the next packet
	p.sees(row("apple:named"), "saved once the item has a score")
	p.opens(0, s.firstPacket())
	p.sees(reason, "Before the score.")
	p.sees(row("apple:named"), "not saved")
	p.types("0")
	p.sees("#tally", "1 of 5 saved")

	p.opens(0, s.firstPacket())
	p.clicks(reason, 1)
	p.types(" Changed.")
	p.leaves(func() { p.clicks("#next", 1) })
	p.leaves(func() { p.evaluates("setTimeout(() => history.back())", new(int)) })
	p.sees(reason, "Before the score. Changed.")
	p.sees("#tally", "1 of 5 saved")
	require.Equal(p.T, []string{`apple:named 0 "" Before the score. Changed.`}, p.readsSheet(s))

	// A new score drops the old one's text, but not what was typed for it.
	p.selects("apple", "apple")
	p.types("1")
	p.sees("#tally", "2 of 5 saved")
	p.types("krNo group after all.\x1b0")
	p.sees(row("apple:placed")+" [aria-pressed=true]", "0")
	require.Equal(p.T, `apple:placed 0 "" No group after all.`, p.readsSheet(s)[1])
}

func markWhileTheServerHangs(p person) {
	s, _ := p.begins(plainAnswer)
	func() {
		s.hang.Lock()
		defer s.hang.Unlock()
		p.types("0One.\r0Two.\r")
		p.sees("#slow", "not answering")
		p.sees("#tally", "0 of 5 saved")
		p.looks("waiting")
	}()
	p.sees("#tally", "2 of 5 saved")
	p.waitsUntil(`document.getElementById("slow").hidden`)
	require.Equal(p.T, []string{`apple:named 0 "" One.`, `apple:placed 0 "" Two.`}, p.readsSheet(s))
}

func changeAnImportedMark(p person) {
	w, dir := study(p.T, plainAnswer)
	s := serve(p.T, dir, "first", anyPort)
	p.opens(0, s.firstPacket())
	p.types("0Absent.\r")
	p.sees("#tally", "1 of 5 saved")
	importSheet(p.T, w, s.Site, blind.Submission{Partial: true})

	// The page was open during the import.
	p.must(blind.WriteReceipt(w.Run(), s.Sheet(), blind.Labeller{Name: "first"}))
	p.selects("apple", "apple")
	p.types("k11")
	p.sees(row("apple:named"), "The run holds 0 · Absent.")
	p.sees("#tally", "2 of 5 saved")
	p.opens(0, s.firstPacket())
	p.sees(row("apple:named"), "This mark was imported")
	p.looks("warning")
	p.clicks(row("apple:named")+" [name=restore]", 1)
	p.sees(row("apple:named")+" [aria-pressed=true]", "0")
	require.Len(p.T, importSheet(p.T, w, s.Site, blind.Submission{Partial: true}).Marks.Sheets, 2)

	// No receipt names this one, as when the sheet is imported on another machine.
	p.types("jx")
	p.sees(row("apple:placed"), "If your sheet was imported since")
}

func readALongAnswer(p person) {
	filler := strings.Repeat("The orchard has many rows of trees, and each was walked.\n", 200)
	s, dir := p.begins("An apple first.\n" + filler + plainAnswer)
	oracle := "# Pome fruits\n\n- The **apple**, as `Malus`.\n- The pear, in a List<T>.\n\n| Fruit | Group |\n|---|---|\n| pear | pome |\n"
	p.must(os.WriteFile(filepath.Join(dir, s.folder.Packets[0].ID, blind.OracleFile), []byte(oracle), 0o644))
	p.selects("apple", "apple")
	p.types("1")
	p.sees("#tally", "1 of 5 saved")

	p.opens(0, s.firstPacket())
	const inView = `((box) => box.top > 48 && box.bottom < innerHeight)`
	p.types("k")
	p.waitsUntil(`((ranges) => ranges.length === 1 && ranges[0].startOffset > 10000 && ` + inView +
		`(ranges[0].getBoundingClientRect()))([...CSS.highlights.get("current")])`)
	p.sees("#oracle li strong", "apple")
	p.waitsUntil(inView + `(document.getElementById("oracle").getBoundingClientRect())`)
	p.looks("wide")
	p.types("?")
	p.sees("#keys", "Undo")
	p.looks("keys")
	p.types("\x1b")

	defer func() { p.must(p.browser.Resize(1360, 900)) }()
	for name, width := range map[string]int{"narrow": 900, "phone": 400} {
		p.opens(0, s.firstPacket())
		p.must(p.browser.Resize(width, 700))
		p.types("jjjj")
		p.isAt("flag:unsafe")
		p.waitsUntil(`document.documentElement.scrollWidth <= innerWidth`)
		p.looks(name)
		p.leaves(func() { p.clicks("#next", 1) })
	}
	p.opens(0, strings.Replace(s.firstPacket(), "?", "/sources/fruit/list.txt?", 1))
	p.sees(".lines", "peach")
	p.looks("source")
}

func markWorkOnAScale(p person) {
	text := scoringtest.Evaluated + `scoring: {show: checks, scales: {met: 4}, flags: {odd: "Is it odd?"}}`
	text = strings.Replace(text, "{text: x}", `{text: x}, rubric: {text: "criteria: {tidy: It is tidy.}"}`, 1)
	w := scoringtest.Run(p.T, text, func(planned protocol.Trial) scoringtest.Trial {
		if planned.ID != "few.a.1" {
			return scoringtest.Trial{Status: traces.Pending}
		}
		return scoringtest.Trial{Answer: "I fixed it.", Scores: map[string]float64{"score": 1}}
	})
	folder, _, err := blind.Prepare(w)
	p.must(err)
	dir := p.TempDir()
	p.must(folder.Write(dir))
	s := serve(p.T, dir, "first", anyPort)
	p.opens(0, s.firstPacket())
	p.sees("#answer", "check judge")
	p.selects("passed", "score")
	p.types("3")
	p.sees(row("tidy:met"), "A 3 needs a reason")
	p.types("Nearly.\r")
	p.sees("#tally", "1 of 2 saved")
	p.looks("scale")
	require.Equal(p.T, []string{`tidy:met 3 "passed, score" Nearly.`}, p.readsSheet(s))
}
