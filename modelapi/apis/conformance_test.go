package apis_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/belljar/belljar/gateway/price"
	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/modelapi"
	"github.com/belljar/belljar/modelapi/apis"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
)

// turnAPIs lists the APIs whose responses are turns.
func turnAPIs() []modelapi.API {
	return slices.DeleteFunc(slices.Clone(apis.All), func(api modelapi.API) bool { return api.Info().Supporting() })
}

func eachAPI(t *testing.T, test func(t *testing.T, api modelapi.API, stream bool)) {
	for _, api := range turnAPIs() {
		for _, stream := range []bool{false, true} {
			path, _ := api.Info().Examples.Request(stream, "go")
			t.Run(fmt.Sprint(path, " stream=", stream), func(t *testing.T) { test(t, api, stream) })
		}
	}
}

func reply(api modelapi.API, stream bool, turn protocol.Turn) (body []byte, contentType string) {
	path, request := api.Info().Examples.Request(stream, "go")
	return modelapi.NewReply(api, path, []byte(request), turn, "id").Render()
}

// commands lists the shell calls in a response.
func commands(api modelapi.API, body []byte) string {
	var all []string
	for _, step := range modelapi.ParseResponse(api, body).Steps {
		if step.Call != nil {
			all = append(all, step.Call.Command.String())
		}
	}
	return strings.Join(all, " ")
}

func TestAPathBelongsToOneAPI(t *testing.T) {
	eachAPI(t, func(t *testing.T, api modelapi.API, stream bool) {
		path, _ := api.Info().Examples.Request(stream, "go")
		path, _, _ = strings.Cut(path, "?")
		for _, other := range apis.All {
			assert.Equal(t, other == api, other.Matches(path), other.Info().Name)
		}
		for _, near := range []string{"", "/" + path, path + "/", path + "/../files", strings.ToUpper(path)} {
			assert.False(t, api.Matches(near), near)
		}
		assert.Same(t, api.Info().Provider, apis.Provider(api.Info().Provider.Name))
	})
}

func TestARequestIsReadAndHeldToThePolicy(t *testing.T) {
	eachAPI(t, func(t *testing.T, api modelapi.API, stream bool) {
		path, body := api.Info().Examples.Request(stream, "go")
		shown := api.ParseRequest([]byte(body))
		assert.Equal(t, []string{"go"}, shown.Prompts)
		assert.Equal(t, []string{"shell"}, shown.Tools)
		assert.True(t, gjson.Get(body, api.Info().ConversationField).IsArray())

		inspect := func(change func(*modelapi.Policy)) (*modelapi.Request, error) {
			policy := testPolicy()
			change(&policy)
			return api.Inspect(policy, path, []byte(body))
		}
		passed, err := inspect(func(*modelapi.Policy) {})
		require.NoError(t, err)
		assert.Equal(t, body, string(passed.Body))
		assert.Equal(t, []string{"shell"}, passed.Tools)
		assert.EqualValues(t, 100, passed.OutputLimit)

		_, err = inspect(func(p *modelapi.Policy) { p.Model.Name = "other" })
		require.ErrorContains(t, err, "the protocol's is other")
		_, err = inspect(func(p *modelapi.Policy) { p.Model.MaxOutputTokens = 99 })
		require.ErrorContains(t, err, "model.max_output_tokens")
		_, err = inspect(func(p *modelapi.Policy) { p.AllowedTools = []string{} })
		require.ErrorContains(t, err, "not in client.tools")
		without, err := inspect(func(p *modelapi.Policy) { p.AllowedTools, p.RemoveExtraTools = []string{}, true })
		require.NoError(t, err)
		assert.Empty(t, api.Tools(without.Body))
		assert.Equal(t, []string{"removed the tool shell"}, without.Changes)
	})
}

func TestAConversationIsKnownAgainAndItsPiecesCoverItsText(t *testing.T) {
	eachAPI(t, func(t *testing.T, api modelapi.API, stream bool) {
		input := func(stream bool, prompt string) modelapi.Input {
			path, body := api.Info().Examples.Request(stream, prompt)
			passed, err := api.Inspect(testPolicy(), path, []byte(body))
			require.NoError(t, err)
			return passed.Input
		}
		assert.Equal(t, input(stream, "go").ConversationHash, input(!stream, "go").ConversationHash)
		assert.NotEqual(t, input(stream, "go").ConversationHash, input(stream, "stop").ConversationHash)
		long := input(stream, strings.Repeat("x", 50_000))
		assert.Greater(t, new(price.History).Bound(&modelapi.Request{Input: long}, testPolicy().Model).Input, int64(50_000))
	})
}

func TestARenderedTurnIsDecodedAsItWasMeant(t *testing.T) {
	eachAPI(t, func(t *testing.T, api modelapi.API, stream bool) {
		usage := protocol.Usage{Input: 100, CacheRead: 200, CacheWrite: 40, CacheWrite1H: 30, Output: 50, Reasoning: 20}
		if api.Info().Examples.NoCacheWrites {
			usage.CacheWrite, usage.CacheWrite1H = 0, 0
		}
		body, contentType := reply(api, stream, protocol.Turn{Text: "first", Shell: []string{"a", `b "é"`}, Usage: &usage})
		assert.Equal(t, stream, contentType == "text/event-stream")
		got := modelapi.ParseResponse(api, body)
		require.Len(t, got.Steps, 3)
		assert.True(t, got.Ended)
		assert.Equal(t, "first", got.Steps[0].Text.String())
		assert.Equal(t, `a b "é"`, commands(api, body))
		assert.NotEqual(t, got.Steps[1].Call.ID, got.Steps[2].Call.ID)
		assert.Equal(t, (*traces.Tokens)(&usage), got.Tokens)

		path, request := api.Info().Examples.Request(stream, "go")
		again, _ := modelapi.Repeat(api, path, []byte(request), got, "other").Render()
		assert.Equal(t, got, modelapi.ParseResponse(api, again))
	})
}

func TestAResponseWithEveryCallWithheldEndsInText(t *testing.T) {
	eachAPI(t, func(t *testing.T, api modelapi.API, stream bool) {
		body, _ := reply(api, stream, protocol.Turn{Shell: []string{"CALL1"}})
		delivered, _ := filter(api, bytes.NewReader(body), 0)
		got := modelapi.ParseResponse(api, delivered)
		assert.True(t, got.Ended)
		assert.Equal(t, []traces.Step{{Kind: traces.StepMessage, Text: spill.TextOf(modelapi.ClosingText)}}, got.Steps)
	})
}

func TestErrorsAndOverflowsAreRecognised(t *testing.T) {
	for _, api := range apis.All {
		refusal := api.Info().Provider.Error("some_kind", "Some words.")
		assert.Equal(t, "Some words. (some_kind)", modelapi.Describe(refusal))
		assert.Equal(t, "Some words. (some_kind)", modelapi.ParseResponse(api, refusal).Failure)
		assert.Equal(t, "It broke. (api_error)", modelapi.ParseResponse(api, api.ErrorEvent("It broke.")).Failure)
	}
	eachAPI(t, func(t *testing.T, api modelapi.API, stream bool) {
		examples, format := api.Info().Examples, `{"error":%s}`
		if stream {
			format = examples.OverflowEvent
		}
		failure := modelapi.ParseResponse(api, fmt.Appendf(nil, format, examples.Overflow)).Failure
		assert.True(t, modelapi.IsOverflow(failure), failure)
		assert.Contains(t, failure, api.Info().Provider.OverflowKind)
	})
}

func TestAnErrorThatComesWithACallIsNotDelivered(t *testing.T) {
	for _, api := range turnAPIs() {
		body, _ := reply(api, false, protocol.Turn{Shell: []string{"CALL1"}})
		body, err := sjson.SetBytes(body, "error.message", "It failed.")
		require.NoError(t, err)
		delivered, _ := filter(api, bytes.NewReader(body), 1)
		assert.Empty(t, string(delivered), api.Info().Name)
	}
}

func TestAPingIsNoProgressAndTextIs(t *testing.T) {
	for _, api := range turnAPIs() {
		progresses := func(body []byte) (progress bool) {
			decoder, events := modelapi.NewDecoder(api), modelapi.NewEvents(bytes.NewReader(body))
			for event, err := events.Next(); err == nil; event, err = events.Next() {
				require.NoError(t, decoder.Feed(event))
				progress = progress || !decoder.Ping
			}
			return progress
		}
		text, _ := reply(api, true, protocol.Turn{Text: "PROGRESS"})
		events := bytes.SplitAfter(text, []byte("\n\n"))
		at := slices.IndexFunc(events, func(event []byte) bool { return bytes.Contains(event, []byte("PROGRESS")) })
		assert.True(t, progresses(events[at]), api.Info().Name)
		assert.False(t, progresses([]byte(api.Info().Examples.Ping)), api.Info().Name)
	}
}
