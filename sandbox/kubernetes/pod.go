package kubernetes

import (
	"fmt"
	"maps"
	"os"
	"strings"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/internal/containerspec"
	"github.com/belljar/belljar/sandbox/internal/owner"
)

const (
	managedBy     = "app.kubernetes.io/managed-by"
	mainContainer = "trial"
	// exemptCapability lets the supervisor exempt itself from the kill of a whole container.
	exemptCapability = "SYS_RESOURCE"
	// rootOnlyFolder holds the termination message, a world-writable file that the kubelet mounts from
	// the node. In this folder the subject cannot reach it.
	rootOnlyFolder = incontainer.Belljar + "/pod"
)

func (e *Engine) podFor(spec sandbox.Spec, arch string) (*core.Pod, error) {
	mounts, err := containerspec.Mounts(spec)
	if err != nil {
		return nil, err
	}
	mounts = append(mounts, containerspec.Mount{Path: rootOnlyFolder, Size: 1 << 20, Mode: 0o700})

	main := e.container(spec, mainContainer, sandbox.Capabilities(spec), "seal", "exec", "listen")
	seal := e.container(spec, "seal", []string{"NET_ADMIN", "CHOWN"}, "seal")
	for name, field := range map[string]string{"POD_IP": "status.podIP", "NODE_IP": "status.hostIP"} {
		source := &core.EnvVarSource{FieldRef: &core.ObjectFieldSelector{FieldPath: field}}
		seal.Env = append(seal.Env, core.EnvVar{Name: name, ValueFrom: source})
	}
	var volumes []core.Volume
	for i, mount := range mounts {
		name, folder := fmt.Sprint("folder-", i), &core.EmptyDirVolumeSource{Medium: core.StorageMediumMemory}
		if mount.OnDisk(spec) { // With a size, the kubelet would evict the pod, which would look like a fault of the cluster.
			folder.Medium = core.StorageMediumDefault
		} else if mount.Size > 0 {
			folder.SizeLimit = resource.NewQuantity(mount.Size, resource.BinarySI)
		}
		volumes = append(volumes, core.Volume{Name: name, VolumeSource: core.VolumeSource{EmptyDir: folder}})
		main.VolumeMounts = append(main.VolumeMounts, core.VolumeMount{Name: name, MountPath: mount.Path})
		// The seal mounts them side by side, because it may not be allowed to enter one that is nested in another.
		seal.VolumeMounts = append(seal.VolumeMounts, core.VolumeMount{Name: name, MountPath: incontainer.Belljar + "/" + name})
		seal.Command = append(seal.Command, fmt.Sprintf("%d:%o:%q", mount.Owner, mount.Mode, incontainer.Belljar+"/"+name))
	}
	main.TerminationMessagePath = rootOnlyFolder + "/last-words"

	pod := &core.Pod{
		ObjectMeta: meta.ObjectMeta{
			Name:   containerspec.Name(spec.Name),
			Labels: map[string]string{managedBy: "belljar"},
			Annotations: map[string]string{
				owner.Label: owner.Mark(),
				// An evicted trial cannot be run again, and a mesh's proxy would have no network.
				"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
				"karpenter.sh/do-not-disrupt":                    "true",
				"sidecar.istio.io/inject":                        "false",
				"linkerd.io/inject":                              "disabled",
			},
		},
		Spec: core.PodSpec{
			InitContainers:                []core.Container{seal},
			Containers:                    []core.Container{main},
			Volumes:                       volumes,
			RestartPolicy:                 core.RestartPolicyNever,
			TerminationGracePeriodSeconds: new(int64(1)),
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			Hostname:                      containerspec.Hostname,
			DNSPolicy:                     core.DNSNone,
			DNSConfig:                     &core.PodDNSConfig{Nameservers: []string{"127.0.0.1"}},
			NodeSelector:                  map[string]string{core.LabelOSStable: "linux", core.LabelArchStable: arch},
			Tolerations:                   e.tolerations,
		},
	}
	maps.Copy(pod.Spec.NodeSelector, e.options.NodeSelector)
	if e.options.RuntimeClass != "" {
		pod.Spec.RuntimeClassName = &e.options.RuntimeClass
	}
	for _, secret := range e.options.PullSecrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, core.LocalObjectReference{Name: secret})
	}
	// BELLJAR_POD names the pod that belljar itself runs in, as NAMESPACE/NAME/UID. Sweep cannot tell
	// whether a process in another pod has died, so an owner reference makes the cluster clean up.
	if self := strings.Split(os.Getenv("BELLJAR_POD"), "/"); len(self) == 3 && self[0] == e.options.Namespace {
		pod.OwnerReferences = []meta.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: self[1], UID: types.UID(self[2])}}
	}
	return pod, nil
}

func (e *Engine) container(spec sandbox.Spec, name string, capabilities []string, args ...string) core.Container {
	security := &core.SecurityContext{
		RunAsUser:                new(int64(0)),
		RunAsGroup:               new(int64(0)),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(!spec.WritableRoot),
		Capabilities:             &core.Capabilities{Drop: []core.Capability{"ALL"}},
		SeccompProfile:           &core.SeccompProfile{Type: core.SeccompProfileTypeRuntimeDefault},
	}
	// It is asked for only where it is needed, because a node that is itself a container may not have it to give.
	if e.killsWholeContainers.Load() {
		capabilities = append(capabilities, exemptCapability)
	}
	for _, capability := range capabilities {
		security.Capabilities.Add = append(security.Capabilities.Add, core.Capability(capability))
	}
	if e.options.SeccompProfile != "" {
		security.SeccompProfile.Type = core.SeccompProfileTypeLocalhost
		security.SeccompProfile.LocalhostProfile = &e.options.SeccompProfile
	}
	// Requests equal limits, so that trials do not compete for resources.
	limits, resources := containerspec.WithHeadroom(spec.Limits), core.ResourceList{}
	if limits.CPUQuota > 0 {
		resources[core.ResourceCPU] = *resource.NewMilliQuantity(limits.CPUQuota*1000/containerspec.CPUPeriod, resource.DecimalSI)
	}
	if limits.Memory > 0 {
		resources[core.ResourceMemory] = *resource.NewQuantity(limits.Memory, resource.BinarySI)
	}
	image, pull := e.reference(spec.Image)
	return core.Container{
		Name:                     name,
		Image:                    image,
		ImagePullPolicy:          pull,
		Command:                  append([]string{incontainer.Supervisor}, args...),
		WorkingDir:               "/",
		SecurityContext:          security,
		Resources:                core.ResourceRequirements{Limits: resources, Requests: resources},
		TerminationMessagePolicy: core.TerminationMessageFallbackToLogsOnError,
	}
}
