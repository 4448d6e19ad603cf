package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/hashicorp/go-multierror"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/version"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // for kubeconfigs that sign in with OIDC
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/internal/containerspec"
	"github.com/belljar/belljar/sandbox/internal/owner"
)

// Engine is a namespace of a cluster.
type Engine struct {
	config      *rest.Config
	api         *rest.RESTClient
	options     Options
	tolerations []core.Toleration
	repository  name.Repository

	infoMu sync.Mutex
	info   *sandbox.Info

	pushing sync.Mutex
	pushed  sync.Map // of manifest digests

	recheckInterval, setUpPatience time.Duration
	working                        workingNodes
	// killsWholeContainers says that a node was found to do so at the memory limit. See the package groupkill.
	killsWholeContainers atomic.Bool
}

var _ sandbox.Runtime = (*Engine)(nil)

// Open prepares to use the cluster that kubectl would, or the one that belljar runs in. It makes no call yet.
func Open(options Options) (*Engine, error) {
	e := &Engine{options: options, recheckInterval: recheckInterval, setUpPatience: setUpPatience}
	for _, text := range options.Tolerations {
		toleration, err := parseToleration(text)
		if err != nil {
			return nil, err
		}
		e.tolerations = append(e.tolerations, toleration)
	}
	var err error
	if options.Registry != "" {
		e.repository, err = name.NewRepository(options.Registry, name.StrictValidation)
		if err != nil {
			return nil, fmt.Errorf("%q is not a repository: name a registry's host and a path in it, with no tag, "+
				"like registry.example.com/team/belljar", options.Registry)
		}
	}

	overrides := &clientcmd.ConfigOverrides{CurrentContext: options.Context}
	overrides.Context.Namespace = options.Namespace
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), overrides)
	e.config, err = kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no Kubernetes cluster is configured: set KUBECONFIG to its kubeconfig file, or choose another --engine")
	} else if err == nil {
		e.options.Namespace, _, err = kubeconfig.Namespace()
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w: check it with `kubectl config view`", err)
	}

	// Only the core group is needed, so the generated clients of the other groups are not linked in.
	scheme := runtime.NewScheme()
	if err := core.AddToScheme(scheme); err != nil {
		return nil, err
	}
	e.config.APIPath, e.config.GroupVersion = "/api", &core.SchemeGroupVersion
	e.config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	e.config.UserAgent, e.config.WarningHandler = "belljar", rest.NoWarnings{}
	e.config.QPS = -1 // No client-side rate limit: the server has its own, and the client obeys its 429.
	e.api, err = rest.RESTClientFor(e.config)
	if err != nil {
		return nil, fmt.Errorf("use the kubeconfig: %w: check it with `kubectl version`", err)
	}
	return e, nil
}

// Close drops the connections. It leaves pods as they are.
func (e *Engine) Close() error {
	e.api.Client.CloseIdleConnections()
	return nil
}

func (e *Engine) pods(verb string) *rest.Request {
	return e.api.Verb(verb).Namespace(e.options.Namespace).Resource("pods")
}

// Info describes the cluster. The architecture is that which the node selector names, or else the API
// server's, and pods go only to nodes that have it.
func (e *Engine) Info(ctx context.Context) (sandbox.Info, error) {
	e.infoMu.Lock()
	defer e.infoMu.Unlock()
	if e.info != nil {
		return *e.info, nil
	}
	var server version.Info
	answer, err := e.api.Get().AbsPath("/version").Timeout(containerspec.CallTimeout).Do(ctx).Raw()
	if err == nil {
		err = json.Unmarshal(answer, &server)
	}
	if err != nil {
		return sandbox.Info{}, fmt.Errorf("the Kubernetes cluster at %s does not answer: %w: "+
			"check it with `kubectl version`, or set KUBECONFIG", e.config.Host, err)
	}
	if err := e.pods("GET").Param("limit", "1").Timeout(containerspec.CallTimeout).Do(ctx).Error(); err != nil {
		return sandbox.Info{}, e.withRemedy(err)
	}
	e.info = &sandbox.Info{
		Name:      "kubernetes",
		Version:   server.GitVersion,
		Arch:      cmp.Or(e.options.NodeSelector[core.LabelArchStable], strings.TrimPrefix(server.Platform, "linux/")),
		Enforced:  []string{"cpus", "memory", "workspace"},
		Delegated: []string{"pids"},
		Queues:    true,
	}
	return *e.info, nil
}

// withRemedy adds the remedy to the API server's refusal.
func (e *Engine) withRemedy(err error) error {
	switch namespace := e.options.Namespace; {
	case isForbiddenFor(err, "PodSecurity"):
		return fmt.Errorf("%w: trials need `kubectl label --overwrite namespace %s pod-security.kubernetes.io/enforce=privileged`",
			err, namespace)
	case isForbiddenFor(err, " cannot "):
		return fmt.Errorf("%w: you need the role in deploy/rbac.yaml in the namespace %s, or another --namespace", err, namespace)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the cluster at %s does not accept your credentials: sign in again, and check with `kubectl get pods`",
			e.config.Host)
	case apierrors.IsNotFound(err) && strings.HasPrefix(err.Error(), "namespaces"):
		return fmt.Errorf("%w: create it, or choose another with --namespace", err)
	}
	return err
}

// Sweep removes the pods whose owner has died.
func (e *Engine) Sweep(ctx context.Context) (int, error) {
	var listed core.PodList
	request := e.pods("GET").Param("labelSelector", managedBy+"=belljar").Timeout(containerspec.CallTimeout)
	if err := request.Do(ctx).Into(&listed); err != nil {
		return 0, fmt.Errorf("list the pods: %w", e.withRemedy(err))
	}
	var removed int
	var failures *multierror.Error
	for _, pod := range listed.Items {
		if !owner.Dead(pod.Annotations[owner.Label], pod.CreationTimestamp.Time, !hasEnded(&pod)) {
			continue
		}
		if err := e.remove(ctx, pod.Name); err != nil {
			failures = multierror.Append(failures, err)
		} else {
			removed++
		}
	}
	return removed, failures.ErrorOrNil()
}

// remove does not wait for the node, which may be lost. The supervisor exits when its stream ends.
func (e *Engine) remove(ctx context.Context, name string) error {
	atOnce := &meta.DeleteOptions{GracePeriodSeconds: new(int64(0))}
	err := e.pods("DELETE").Name(name).Body(atOnce).Timeout(containerspec.CallTimeout).Do(ctx).Error()
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("remove pod %s: %w", name, e.withRemedy(err))
	}
	return nil
}
