package scoring_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/scoring"
	"github.com/belljar/belljar/scoring/blind"
	"github.com/belljar/belljar/scoring/scoringtest"
	"github.com/belljar/belljar/traces"
)

func TestARecordOfALaterVersionIsRefused(t *testing.T) {
	for _, kind := range []string{"scan", "shown"} {
		w := scoringtest.Run(t, scoringtest.Study, scoringtest.Passing(nil))
		scoringtest.Marks(t, w)
		require.NoError(t, w.AppendRecord(traces.Record{Type: kind, Data: []byte(`{"version":99}`)}))
		_, err := scoring.Evaluate(w.Run())
		require.ErrorContains(t, err, "version 99", kind)
	}
}

func TestThePacketsOfTheSecondReleaseOpen(t *testing.T) {
	folder, err := blind.OpenFolder("../testdata/release-2/packets")
	require.NoError(t, err)
	var answers []string
	for _, packet := range folder.Packets {
		answer, err := folder.Read(packet, blind.AnswerFile)
		require.NoError(t, err)
		answers = append(answers, strings.TrimSpace(string(answer)))
	}
	require.ElementsMatch(t, []string{"An apple.", "A pear."}, answers)
}
