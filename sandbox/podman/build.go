package podman

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/belljar/belljar/images"
	"github.com/belljar/belljar/sandbox/internal/dockerapi"
)

// progressLine matches a line that the builder prints itself. Its group is the instruction, if the line starts one.
var progressLine = regexp.MustCompile(`^(?:\[\d+/\d+\] )?(?:STEP \d+/\d+: (.*)|--> .*|COMMIT.*|[0-9a-f]{64}|Successfully built .*)\n$`)

// Build runs a Dockerfile as `podman build` does, and gives the image's id. As under Docker, RUN has the host's network,
// and a base with no registry in its name comes from Docker Hub.
func (e *Engine) Build(ctx context.Context, b images.DockerfileBuild) (id string, err error) {
	info, err := e.Info(ctx)
	if err != nil {
		return "", err
	}
	if line := dockerapi.FirstHeredoc(b.Text); line > 0 && !buildsHeredocs(info.Version) {
		return "", fmt.Errorf("line %d has a here-document, which Podman %s cannot build: use Podman 4.8 or later", line, info.Version)
	}
	query := url.Values{
		"dockerfile": {b.Name}, "layers": {"true"}, "rm": {"true"}, "forcerm": {"true"},
		"nsoptions": {`[{"Name": "network", "Host": true}, {"Name": "user", "Host": true}]`},
	}
	body, err := e.send(ctx, http.MethodPost, "/v1.41/build?"+query.Encode(), "application/x-tar", b.Context)
	if err != nil {
		return "", err
	}
	err = dockerapi.ReadMessages(body, func(m dockerapi.Message) error {
		if m.Aux != nil {
			var built struct{ ID string }
			err := json.Unmarshal(m.Aux, &built)
			id = built.ID
			return err
		}
		for line := range strings.Lines(m.Stream) {
			if own := progressLine.FindStringSubmatch(line); own == nil {
				if _, err := io.WriteString(b.Output, line); err != nil {
					return err
				}
			} else if own[1] != "" {
				b.Step(own[1])
			}
		}
		return nil
	})
	if err == nil && id == "" {
		err = errors.New("the engine built no image")
	}
	return id, err
}

func buildsHeredocs(version string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // A version that cannot be read counts as old.
	return slices.Compare([]int{major, minor}, []int{4, 8}) >= 0
}
