package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/docker/docker/api/types/build"
	"github.com/docker/docker/api/types/versions"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	control "github.com/moby/buildkit/api/services/control"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/session"
	"github.com/moby/buildkit/session/auth"
	"google.golang.org/grpc"

	"github.com/belljar/belljar/images"
	"github.com/belljar/belljar/sandbox/internal/dockerapi"
)

// heredocAPI is the API of Docker 23, the first whose own Dockerfile parser knows here-documents.
const heredocAPI = "1.42"

// Build runs a Dockerfile with BuildKit, as `docker build` does, and gives the image's id.
// RUN has the host's network, because the engine may have no bridge.
func (e *Engine) Build(ctx context.Context, b images.DockerfileBuild) (string, error) {
	if err := e.refuseUnknownSyntax(ctx, b.Text); err != nil {
		return "", err
	}
	// BuildKit pulls a base only for a client that keeps a session open, through which it asks for credentials.
	s, err := session.NewSession(ctx, "")
	if err != nil {
		return "", err
	}
	s.Allow(&registryLogins{})
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer s.Close()
	go func() {
		err := s.Run(ctx, func(ctx context.Context, proto string, meta map[string][]string) (net.Conn, error) {
			return e.API.DialHijack(ctx, "/session", proto, meta)
		})
		if err != nil {
			cancel(fmt.Errorf("the engine takes no BuildKit session (%w): build the image yourself, and name it with from", err))
		}
	}()
	response, err := e.API.ImageBuild(ctx, b.Context, build.ImageBuildOptions{
		Dockerfile: b.Name, NetworkMode: "host", Version: build.BuilderBuildKit, SessionID: s.ID(),
	})
	var id string
	if err == nil {
		progress := buildProgress{DockerfileBuild: b, announced: map[string]bool{}}
		err = dockerapi.ReadMessages(response.Body, progress.take)
		id = progress.imageID
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return "", context.Cause(ctx)
	case err == nil && id == "":
		return "", errors.New("the engine built no image")
	}
	return id, err
}

// refuseUnknownSyntax refuses a here-document that the engine would read as a command with no input, and build without an error.
func (e *Engine) refuseUnknownSyntax(ctx context.Context, dockerfile string) error {
	line := dockerapi.FirstHeredoc(dockerfile)
	if _, _, _, ownParser := parser.DetectSyntax([]byte(dockerfile)); ownParser || line == 0 {
		return nil
	}
	engine, err := e.API.ServerVersion(ctx)
	if err == nil && versions.LessThan(engine.APIVersion, heredocAPI) {
		err = fmt.Errorf("line %d has a here-document, which Docker %s cannot build: "+
			"use Docker 23 or later, or begin the file with `# syntax=docker/dockerfile:1`", line, engine.Version)
	}
	return err
}

// buildProgress follows the messages of one build.
type buildProgress struct {
	images.DockerfileBuild
	announced map[string]bool // by the step's name
	imageID   string
}

func (p *buildProgress) take(m dockerapi.Message) error {
	switch m.ID {
	case "moby.image.id":
		var built build.Result
		err := json.Unmarshal(m.Aux, &built)
		p.imageID = built.ID
		return err
	case "moby.buildkit.trace":
		var encoded []byte
		var status control.StatusResponse
		if err := json.Unmarshal(m.Aux, &encoded); err != nil {
			return err
		}
		if err := status.Unmarshal(encoded); err != nil {
			return err
		}
		for _, step := range status.Vertexes {
			isInstruction := strings.HasPrefix(step.Name, "[") && !strings.HasPrefix(step.Name, "[internal]")
			if isInstruction && step.Started != nil && !p.announced[step.Name] {
				p.announced[step.Name] = true
				p.Step(step.Name)
			}
		}
		for _, printed := range status.Logs {
			if _, err := p.Output.Write(printed.Msg); err != nil {
				return err
			}
		}
	}
	return nil
}

// registryLogins gives a build the credentials of `docker login`.
type registryLogins struct{ auth.UnimplementedAuthServer }

func (l *registryLogins) Register(server *grpc.Server) { auth.RegisterAuthServer(server, l) }

func (*registryLogins) Credentials(ctx context.Context, request *auth.CredentialsRequest) (*auth.CredentialsResponse, error) {
	host := request.Host
	if host == "registry-1.docker.io" { // A login to Docker Hub is kept under another name.
		host = name.DefaultRegistry
	}
	registry, err := name.NewRegistry(host)
	if err != nil {
		return nil, err
	}
	found, err := authn.Resolve(ctx, authn.DefaultKeychain, registry)
	if err != nil {
		return nil, err
	}
	login, err := authn.Authorization(ctx, found)
	if err != nil {
		return nil, err
	}
	if login.IdentityToken != "" {
		return &auth.CredentialsResponse{Secret: login.IdentityToken}, nil
	}
	return &auth.CredentialsResponse{Username: login.Username, Secret: login.Password}, nil
}
