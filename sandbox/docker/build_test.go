package docker

import (
	"archive/tar"
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/versions"
	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/images"
	"github.com/belljar/belljar/internal/testenv"
)

func TestADockerfileBuildsAsWithDockerBuild(t *testing.T) {
	testenv.Slow(t)
	engine, err := Open(Options{})
	require.NoError(t, err)
	defer engine.Close()
	info, err := engine.Info(t.Context())
	require.NoError(t, err)
	path, err := exec.LookPath("busybox")
	require.NoError(t, err)
	busybox, err := os.ReadFile(path)
	require.NoError(t, err)

	var steps []string
	build := func(text string) (printed string, err error) {
		var context, output bytes.Buffer
		archive := tar.NewWriter(&context)
		for name, data := range map[string][]byte{"Dockerfile": []byte(text), "busybox": busybox, "note": []byte("mounted\n")} {
			require.NoError(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(data))}))
			_, err := archive.Write(data)
			require.NoError(t, err)
		}
		require.NoError(t, archive.Close())
		id, err := engine.Build(t.Context(), images.DockerfileBuild{
			Context: &context, Name: "Dockerfile", Text: text, Output: &output, Step: func(step string) { steps = append(steps, step) },
		})
		if err == nil {
			require.NoError(t, engine.Unload(t.Context(), id))
		}
		return output.String(), err
	}
	// The time keeps the engine's cache from answering for the instructions that print.
	shell := fmt.Sprintf("COPY --chmod=755 busybox /bin/sh\nENV NOW=%d\n", time.Now().UnixNano())

	printed, err := build("FROM " + privateBase(t) + "\n" + shell +
		"ARG TARGETARCH\nRUN --mount=source=note,target=/note read a </note; read b </base; echo $a $b $TARGETARCH")
	require.NoError(t, err)
	require.Equal(t, "mounted pulled "+info.Arch+"\n", printed)
	require.Contains(t, strings.Join(steps, "\n"), "COPY --chmod=755 busybox")

	// An older engine takes this for a command with no input and a comment.
	printed, err = build("FROM scratch\n" + shell + "RUN read line <<ENV && echo \"$line\" >/a\n# kept\nENV\n" +
		"COPY <<FILE /b\ncopied\nFILE\n" + "RUN <<SCRIPT\nread a </a\nread b </b\necho \"$a $b\"\nSCRIPT\n")
	version, versionErr := engine.API.ServerVersion(t.Context())
	require.NoError(t, versionErr)
	if versions.LessThan(version.APIVersion, heredocAPI) {
		require.ErrorContains(t, err, "line 4 has a here-document")
	} else {
		require.Equal(t, []any{nil, "# kept copied\n"}, []any{err, printed})
	}
}

// privateBase serves an image from a registry on loopback that asks for a password, and logs in to it.
func privateBase(t *testing.T) string {
	open := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "dummy" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		open.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	host, dir := server.Listener.Addr().String(), t.TempDir()
	login := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("user:dummy")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(login), 0o600))
	t.Setenv("DOCKER_CONFIG", dir)
	base, err := crane.Image(map[string][]byte{"base": []byte("pulled\n")})
	require.NoError(t, err)
	config, err := base.ConfigFile()
	require.NoError(t, err)
	config.OS, config.Architecture = "linux", runtime.GOARCH // containerd's image store takes no image without them.
	base, err = mutate.ConfigFile(base, config)
	require.NoError(t, err)
	require.NoError(t, crane.Push(base, host+"/base"))
	return host + "/base"
}
