package noobaa

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// The names are the original operator's, so that its systems and their clients carry over.
const (
	systemName = "noobaa"
	coreName   = "noobaa-core"
	mgmtName   = "noobaa-mgmt"
	s3Name     = "s3"

	serverContainer = "noobaa-server"
	logVolume       = "logdir"
	dataVolume      = "mongo-datadir"

	httpsPort     = 443
	mgmtHTTPSPort = 8443
	s3HTTPPort    = 6001
	s3HTTPSPort   = 6443

	// mongodCommand finds mongod on the image's PATH, or else where the default image keeps it.
	mongodCommand = `PATH="$PATH:/opt/rh/rh-mongodb36/root/usr/bin"; ` +
		`exec mongod --port 27017 --bind_ip 127.0.0.1 --dbpath /data/mongo/cluster/shard1`
)

// claimNames are those that Kubernetes gives the volume claims of the one pod.
var claimNames = []string{logVolume + "-" + coreName + "-0", dataVolume + "-" + coreName + "-0"}

func objectMeta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": "noobaa"}}
}

func desiredStatefulSet(namespace string, s settings) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: objectMeta(namespace, coreName),
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(1)), ServiceName: mgmtName,
			Selector:       &metav1.LabelSelector{MatchLabels: map[string]string{"noobaa-core": systemName}},
			UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.RollingUpdateStatefulSetStrategyType},
			// The default policy never replaces a pod that is not ready, so correcting a wrong image would have no effect.
			PodManagementPolicy: appsv1.ParallelPodManagement,
			PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
				WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType, WhenScaled: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
			},
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{
				claimTemplate(logVolume, "10Gi", s.storageClass), claimTemplate(dataVolume, "50Gi", s.storageClass),
			},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{
					"app": "noobaa", "noobaa-core": systemName, "noobaa-mgmt": systemName, "noobaa-s3": systemName,
				}},
				Spec: podSpec(s),
			},
		},
	}
}

func claimTemplate(name, size string, class *string) corev1.PersistentVolumeClaim {
	return corev1.PersistentVolumeClaim{
		ObjectMeta: objectMeta("", name),
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, StorageClassName: class,
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}},
		},
	}
}

func podSpec(s settings) corev1.PodSpec {
	var ports []corev1.ContainerPort
	for _, port := range []int32{80, 443, 8080, mgmtHTTPSPort, 8444, 8445, 8446, 60100} {
		ports = append(ports, corev1.ContainerPort{ContainerPort: port, Protocol: corev1.ProtocolTCP})
	}
	return corev1.PodSpec{
		// The pod faces the network and holds the data, so it gets no access to the API.
		ServiceAccountName: "default", AutomountServiceAccountToken: new(false),
		Tolerations: s.tolerations, ImagePullSecrets: s.pullSecrets,
		InitContainers: []corev1.Container{{
			Name: "init-mongo", Image: s.coreImage, ImagePullPolicy: corev1.PullIfNotPresent,
			Command:      []string{"/noobaa_init_files/noobaa_init.sh", "init_mongo"},
			VolumeMounts: []corev1.VolumeMount{{Name: dataVolume, MountPath: "/mongo_data"}},
		}},
		Containers: []corev1.Container{{
			Name: "mongodb", Image: s.mongoImage, ImagePullPolicy: corev1.PullIfNotPresent, Resources: s.mongoResources,
			Command:      []string{"/bin/bash", "-c", mongodCommand},
			VolumeMounts: []corev1.VolumeMount{{Name: dataVolume, MountPath: "/data"}},
		}, {
			Name: serverContainer, Image: s.coreImage, ImagePullPolicy: corev1.PullIfNotPresent, Resources: s.coreResources,
			Ports: ports, Env: serverEnv(s.coreImage),
			VolumeMounts: []corev1.VolumeMount{{Name: logVolume, MountPath: "/log"}},
			ReadinessProbe: &corev1.Probe{
				ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(s3HTTPPort)}}, TimeoutSeconds: 5,
			},
		}},
	}
}

func serverEnv(image string) []corev1.EnvVar {
	secret := func(name, key string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: serverSecret}, Key: key,
		}}}
	}
	optional := func(name string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: "noobaa-config-map"}, Key: strings.ToLower(name), Optional: new(true),
		}}}
	}
	return []corev1.EnvVar{
		{Name: "CONTAINER_PLATFORM", Value: "KUBERNETES"},
		secret("JWT_SECRET", keyJWT), secret("SERVER_SECRET", keyServerSecret),
		{Name: "AGENT_PROFILE", Value: fmt.Sprintf(`{"image":%q}`, image)}, // a valid reference needs no escape
		optional("OAUTH_AUTHORIZATION_ENDPOINT"), optional("OAUTH_TOKEN_ENDPOINT"),
		{Name: "container_dbg"},
	}
}

func servicePort(name string, port, target int32) corev1.ServicePort {
	return corev1.ServicePort{Name: name, Protocol: corev1.ProtocolTCP, Port: port, TargetPort: intstr.FromInt32(target)}
}

func desiredServices(namespace string) []*corev1.Service {
	service := func(name, label string, ports ...corev1.ServicePort) *corev1.Service {
		return &corev1.Service{
			ObjectMeta: objectMeta(namespace, name),
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Selector: map[string]string{label: systemName}, Ports: ports},
		}
	}
	mgmt := service(mgmtName, "noobaa-mgmt", servicePort("mgmt", 80, 8080), servicePort("mgmt-https", httpsPort, mgmtHTTPSPort),
		servicePort("md-https", 8444, 8444), servicePort("bg-https", 8445, 8445), servicePort("hosted-agents-https", 8446, 8446))
	mgmt.Annotations = map[string]string{"prometheus.io/scrape": "true", "prometheus.io/scheme": "http", "prometheus.io/port": "8080"}
	return []*corev1.Service{mgmt, service(s3Name, "noobaa-s3", servicePort("s3", 80, s3HTTPPort), servicePort("s3-https", httpsPort, s3HTTPSPort))}
}
