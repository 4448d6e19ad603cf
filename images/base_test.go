package images_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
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

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/images"
	"github.com/belljar/belljar/images/build"
	"github.com/belljar/belljar/images/imagestest"
	"github.com/belljar/belljar/images/inventory"
	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/docker"
	"github.com/belljar/belljar/sandbox/sandboxtest"
)

// layoutOf is an OCI layout with an image for each architecture, under a nested index. Each holds /arch.
func layoutOf(compress func(string) string, arches ...string) map[string]string {
	files := map[string]string{"oci-layout": `{"imageLayoutVersion":"1.0.0"}`}
	add := func(content string) object {
		files["blobs/sha256/"+sum(content)] = content
		return object{"digest": "sha256:" + sum(content), "size": len(content)}
	}
	manifests := []object{{"digest": "sha256:" + sum("a platform that was not copied")}}
	for _, arch := range arches {
		layer := tarOf("arch=" + arch)
		manifests = append(manifests, add(jsonOf(object{"config": add(configOf(arch, layer)), "layers": []object{add(compress(layer))}})))
	}
	files["index.json"] = jsonOf(object{"manifests": []object{add(jsonOf(object{"manifests": manifests}))}})
	return files
}

func TestEveryFormOfArchiveGivesTheSameBase(t *testing.T) {
	encoder, _ := zstd.NewWriter(nil)
	withZstd := func(content string) string { return string(encoder.EncodeAll([]byte(content), nil)) }
	layer := tarOf("arch=amd64")
	inFolder := map[string]string{}
	for name, content := range layoutOf(gzipped, "amd64") {
		inFolder["./image/"+name] = content
	}
	for form, files := range map[string]map[string]string{
		"docker save":          {"": dockerSaveOf("amd64", layer)},
		"docker save, gzipped": {"": gzipped(dockerSaveOf("amd64", layer))},
		"with a linked layer": {"": tarOf("a/layer.tar="+layer, "b/layer.tar->../a/layer.tar", "c="+configOf("amd64", layer),
			`manifest.json=[{"Config":"c","Layers":["b/layer.tar"]}]`)},
		"a layout of platforms":  {"": tarOfFiles(layoutOf(gzipped, "arm64", "amd64"))},
		"a layout with zstd":     {"": withZstd(tarOfFiles(layoutOf(withZstd, "amd64")))},
		"a layout's folder":      layoutOf(gzipped, "amd64"),
		"a packed layout folder": {"": tarOfFiles(inFolder)},
	} {
		b := newTestStore(t)
		recipe := build.Recipe{Arch: "amd64"}
		for name, content := range files {
			recipe.Archive = append(recipe.Archive, b.File(name, 0o644, content))
		}
		if image, err := b.tryBuild(recipe); err != nil || image.Layers[0].Digest != "sha256:"+sum(layer) {
			t.Errorf("%s: %v, %v", form, image, err)
		}
	}
}

func TestFaultyArchivesAreRefused(t *testing.T) {
	whole := dockerSaveOf("amd64", tinyRoot)
	loop := `{"manifests":[{"digest":"sha256:loop"}]}`
	twoImages := tarOf("a="+configOf("amd64"), "b="+configOf("amd64", ""), `manifest.json=[{"Config":"a"},{"Config":"b"}]`)
	for _, c := range []struct{ archive, want string }{
		{"", "index.json"},
		{"not an archive", "not a whole tar archive"},
		{"\xfd7zXZ\x00", "compressed with xz"},
		{whole[:len(whole)/2+7], "not a whole tar archive"},
		{tinyRoot, "give an OCI layout, or what `docker save` writes"},
		{strings.Replace(whole, "shell", "SHELL", 1), "layer 1: it is damaged"},
		{tarOfFiles(layoutOf(gzipped, "arm64", "s390x")), "it is for linux/arm64 and linux/s390x, and the trials run on linux/amd64"},
		{tarOf("index.json="+loop, "blobs/sha256/loop="+loop), "it holds no image"},
		{tarOf(`manifest.json=[{"Config":"../../etc/passwd"}]`), "etc/passwd: file does not exist"},
		{tarOf(`manifest.json=[{"Config":"c"}]`, "c->/etc/os-release"), "c: file does not exist"},
		{twoImages, "several images"},
	} {
		b := newTestStore(t)
		b.wantRefusal(build.Recipe{Arch: "amd64", Archive: []build.File{b.File("", 0, c.archive)}}, "image.archive", c.want)
	}
}

func FuzzArchive(f *testing.F) {
	f.Add(dockerSaveOf("amd64", tinyRoot), tinyRoot)
	f.Add(tarOfFiles(layoutOf(gzipped, "amd64")), tarOf("a->b", "b->a", "a/.wh.c=", "d=>a", "etc->/"))
	f.Fuzz(func(t *testing.T, archive, layer string) {
		b := newTestStore(t)
		for _, recipe := range []build.Recipe{{Arch: "amd64", Archive: []build.File{b.File("", 0, archive)}}, b.recipeOn(layer)} {
			recipe.Deny = []string{"bash"}
			image, err := b.tryBuild(recipe)
			if err != nil {
				continue
			}
			if _, err := inventory.Of(image); err != nil {
				continue
			}
			if _, err := b.Get(image.Digest); err != nil {
				t.Errorf("an image that was built is not whole: %v", err)
			}
		}
	})
}

func TestFromARegistryIsPinnedAndUsesDockersCredentials(t *testing.T) {
	inner := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "user" || password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		inner.ServeHTTP(w, r)
	}))
	defer server.Close()
	host := server.Listener.Addr().String()
	recipe := build.Recipe{Arch: "amd64", From: host + "/base:latest"}
	push := func(arch, content string) string {
		archive := dockerSaveOf(arch, tarOf("version="+content))
		image, err := tarball.Image(func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(archive)), nil }, nil)
		require.NoError(t, err)
		tag, _ := name.NewTag(recipe.From)
		if err := remote.Write(tag, image, remote.WithAuth(&authn.Basic{Username: "user", Password: "secret"})); err != nil {
			t.Fatal(err)
		}
		digest, _ := image.Digest()
		return host + "/base@" + digest.String()
	}
	pin := push("amd64", "1")
	config := t.TempDir()
	t.Setenv("DOCKER_CONFIG", config)
	t.Setenv("HOME", config)
	b := newTestStore(t)
	b.wantRefusal(recipe, "401", "docker login")
	login := jsonOf(object{"auths": object{host: object{"auth": base64.StdEncoding.EncodeToString([]byte("user:secret"))}}})
	if err := os.WriteFile(filepath.Join(config, "config.json"), []byte(login), 0o600); err != nil {
		t.Fatal(err)
	}
	first := b.build(recipe)
	if first.Source != pin {
		t.Errorf("pinned to %s, want %s", first.Source, pin)
	}

	push("amd64", "2")
	wantFiles(t, b.build(recipe), map[string]string{"/version": "2"})
	elsewhere, err := build.Image(t.Context(), newTestStore(t).Store, recipe, build.Options{Source: pin})
	if err != nil || elsewhere.Digest != first.Digest {
		t.Errorf("another machine builds the pin as %v, %v; want %s", elsewhere, err, first.Digest)
	}
	push("arm64", "3")
	b.wantRefusal(recipe, "it is for linux/arm64")

	server.Close()
	for _, options := range []build.Options{{Previous: first.Digest}, {Source: pin}} {
		if kept, err := build.Image(t.Context(), b.Store, recipe, options); err != nil || kept.Digest != first.Digest {
			t.Errorf("with %+v and no registry: %v, %v; want %s", options, kept, err, first.Digest)
		}
	}
}

// withEngine loads an image into the real engine, and gives options that build with it and remove what they made.
func withEngine(t *testing.T, image *images.Image, inputs imagestest.Inputs) build.Options {
	engine := sandboxtest.Engine(t)
	loaded := sandbox.Image{Digest: image.Digest, ConfigDigest: image.ConfigDigest, Archive: image.Archive}
	require.NoError(t, engine.Load(t.Context(), loaded))
	return build.Options{Open: inputs.Open, Engine: func() (images.Engine, error) { return cleanupEngine{engine.(*docker.Engine), t}, nil }}
}

type cleanupEngine struct {
	*docker.Engine
	t *testing.T
}

func (e cleanupEngine) Build(ctx context.Context, b images.DockerfileBuild) (string, error) {
	id, err := e.Engine.Build(ctx, b)
	if err == nil {
		e.t.Cleanup(func() { _ = e.Unload(context.Background(), id) })
	}
	return id, err
}

func TestFromTheEngineAndFromADockerfile(t *testing.T) {
	debian := imagestest.Build(t, build.Recipe{}, nil)
	b := newTestStore(t)
	options := withEngine(t, debian, b.Inputs)
	local, err := build.Image(t.Context(), b.Store, build.Recipe{Arch: runtime.GOARCH, From: debian.Name()}, options)
	require.NoError(t, err)
	if !strings.HasPrefix(local.Source, "engine:sha256:") || local.Layers[0].Digest != debian.Layers[0].Digest {
		t.Errorf("the engine's image is pinned as %s, with the layers %v", local.Source, local.Layers)
	}

	word := rand.Text()
	recipe := build.Recipe{Arch: runtime.GOARCH, Dockerfile: "env/Dockerfile", Context: []build.File{
		b.File("env/Dockerfile", 0o644, "FROM "+debian.Name()+"\nCOPY word /word\n"+
			"RUN cat /word /word >/twice && rm /usr/bin/tac\nENV MODE=test\nWORKDIR /app\n"),
		b.File("word", 0o644, word),
	}}
	built, err := build.Image(t.Context(), b.Store, recipe, options)
	require.NoError(t, err)
	wantFiles(t, built, map[string]string{"/twice": word + word, "/usr/bin/tac": absent})
	if built.Dir != "/app" || built.Env[len(built.Env)-1] != "MODE=test" {
		t.Errorf("the settings are %v and %s", built.Env, built.Dir)
	}
	if again := b.build(recipe); again.Digest != built.Digest { // with no engine
		t.Errorf("a second build gives %s, want %s", again.Digest, built.Digest)
	}

	recipe.Context[0] = b.File("env/Dockerfile", 0o644, "FROM "+debian.Name()+"\nRUN echo the $((6*7)) cause; exit 3\n")
	b.wantRefusal(recipe, "image.dockerfile", "needs a Docker engine")
	_, err = build.Image(t.Context(), b.Store, recipe, options)
	wantError(t, err, "env/Dockerfile", "the 42 cause")
}

// The image that the engine starts from is Debian with this machine's apt, as no registry is at hand.
func TestTheEngineBuildsDebianWhereTheHostCannot(t *testing.T) {
	listed, err := exec.Command("sh", "-ec", `dpkg -L apt gpgv debian-archive-keyring
		ldd /usr/bin/apt-get /usr/bin/gpgv /usr/lib/apt/methods/http | grep -o '=> /[^ ]*' | cut -c4-
		ls /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources /etc/apt/apt.conf.d/* 2>/dev/null || true
		grep -qx VERSION_CODENAME=bookworm /etc/os-release`).Output()
	if err != nil {
		testenv.Missing(t, "this test needs a Debian 12 host: %v", err)
	}
	inputs, seen := imagestest.Inputs{}, map[string]bool{}
	var start build.Recipe
	own, _ := imagestest.Build(t, start, nil).Files()
	for file := range strings.FieldsSeq(string(listed)) {
		folder, _ := filepath.EvalSymlinks(filepath.Dir(file))
		file = filepath.Join(folder, filepath.Base(file))
		info, err := os.Stat(file)
		if _, has := own.Stat(file); err != nil || has || seen[file] || strings.HasPrefix(file, "/usr/share/locale") {
			continue
		}
		seen[file] = true
		content, err := os.ReadFile(file)
		if err == nil && !strings.Contains(string(content), "Post-Invoke") || strings.HasPrefix(file, "/usr/") && !info.IsDir() {
			start.Files = append(start.Files, inputs.File(file, info.Mode().Perm(), string(content)))
		} else if info.IsDir() {
			start.Files = append(start.Files, build.File{Path: file, Mode: os.ModeDir})
		}
	}
	withApt := imagestest.Build(t, start, inputs)
	options := withEngine(t, withApt, nil)
	t.Setenv("BELLJAR_DEBIAN_IMAGE", withApt.Name())
	t.Setenv("PATH", t.TempDir())

	b := newTestStore(t)
	recipe := build.Recipe{Arch: runtime.GOARCH, Debian: []string{"tree"}, Require: []string{"tree"}}
	b.wantRefusal(recipe, "install mmdebstrap", "on this machine:", "in the engine: this needs a Docker engine")
	image, err := build.Image(t.Context(), b.Store, recipe, options)
	require.NoError(t, err)
	if tools, err := inventory.Of(image); err != nil || !strings.Contains(jsonOf(tools.System), `"tree"`) {
		t.Errorf("the inventory lacks tree: %v", err)
	}
}

func TestSoakDebianIsBootstrappedToTheSameBytes(t *testing.T) {
	testenv.Soak(t, "it bootstraps Debian twice")
	recipe := build.Recipe{Arch: runtime.GOARCH, Debian: []string{"git", "python3"}}
	first, second := newTestStore(t).build(recipe), newTestStore(t).build(recipe)
	if changes, err := inventory.DiffFiles(first, second); first.Digest != second.Digest {
		t.Errorf("the digests differ, by %v, %v", changes, err)
	}
}
