// Package kubeapi reaches the API server without the generated clientset, which would double the binary.
package kubeapi

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/connrotation"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
)

// Client has a REST client per API group. They share their connections.
type Client struct {
	Core, Coordination, Apps, MetalK8s rest.Interface

	dialer     *connrotation.Dialer
	config     *rest.Config
	httpClient *http.Client
}

// New reads a kubeconfig, or the pod's service account if the path is empty. It opens no connection.
func New(kubeconfig string) (*Client, error) {
	config, err := loadConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	return FromConfig(config)
}

// FromConfig takes the config over. It opens no connection.
func FromConfig(config *rest.Config) (*Client, error) {
	c := &Client{dialer: connrotation.NewDialer((&net.Dialer{Timeout: 2 * time.Second, KeepAlive: 30 * time.Second}).DialContext)}
	config.Dial = c.dialer.DialContext
	config.UserAgent = "holdfast"
	config.QPS = -1                           // every caller paces itself
	config.WarningHandler = rest.NoWarnings{} // the original CRD draws one for status.pools
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("setting up the Kubernetes client: %w", err)
	}

	c.config, c.httpClient = config, httpClient

	apps := schema.GroupVersion{Group: "apps", Version: "v1"}
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Node{}, &corev1.NodeList{}, &corev1.Secret{}, &corev1.SecretList{}, &corev1.Event{})
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.ConfigMap{}, &corev1.ConfigMapList{})
	scheme.AddKnownTypes(coordinationv1.SchemeGroupVersion, &coordinationv1.Lease{})
	// Only a DaemonSet's existence matters, so all but its metadata is left undecoded.
	scheme.AddKnownTypeWithName(apps.WithKind("DaemonSet"), &metav1.PartialObjectMetadata{})
	scheme.AddKnownTypeWithName(apps.WithKind("DaemonSetList"), &metav1.PartialObjectMetadataList{})
	for _, version := range []schema.GroupVersion{corev1.SchemeGroupVersion, coordinationv1.SchemeGroupVersion, apps} {
		metav1.AddToGroupVersion(scheme, version)
	}
	groups := groupFactory{config, httpClient, serializer.NewCodecFactory(scheme).WithoutConversion(), v1alpha1.AddToScheme(scheme)}
	c.Core = groups.client(corev1.SchemeGroupVersion, runtime.ContentTypeProtobuf)
	c.Coordination = groups.client(coordinationv1.SchemeGroupVersion, runtime.ContentTypeProtobuf)
	c.Apps = groups.client(apps, runtime.ContentTypeJSON)
	c.MetalK8s = groups.client(v1alpha1.GroupVersion, runtime.ContentTypeJSON)
	if groups.err != nil {
		return nil, fmt.Errorf("setting up the Kubernetes client: %w", groups.err)
	}
	return c, nil
}

// For returns a client that decodes one kind into the types of object and list.
func (c *Client) For(kind schema.GroupVersionKind, object, list runtime.Object, contentType string) (rest.Interface, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(kind, object)
	scheme.AddKnownTypeWithName(kind.GroupVersion().WithKind(kind.Kind+"List"), list)
	metav1.AddToGroupVersion(scheme, kind.GroupVersion())
	codecs := tolerantCodecs{serializer.NewCodecFactory(scheme).WithoutConversion(), scheme}
	groups := groupFactory{config: c.config, httpClient: c.httpClient, codecs: codecs}
	client := groups.client(kind.GroupVersion(), contentType)
	return client, groups.err
}

// Disconnect drops every connection. One to a virtual IP that has moved would otherwise hang for most of a minute.
func (c *Client) Disconnect() { c.dialer.CloseAll() }

func loadConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, errors.New("not running in a Kubernetes pod: pass --kubeconfig, or --config for a file")
		}
		if err != nil {
			return nil, fmt.Errorf("reading the pod's service account: %w", err)
		}
		return config, nil
	}
	loaded, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}).Load()
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*loaded, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig %s: %w", kubeconfig, err)
	}
	return config, nil
}

type groupFactory struct {
	config     *rest.Config
	httpClient *http.Client
	codecs     runtime.NegotiatedSerializer
	err        error
}

func (f *groupFactory) client(version schema.GroupVersion, contentType string) *rest.RESTClient {
	config := rest.CopyConfig(f.config)
	config.GroupVersion, config.NegotiatedSerializer, config.ContentType = &version, f.codecs, contentType
	config.APIPath = "/apis"
	if version.Group == "" {
		config.APIPath = "/api"
	}
	client, err := rest.RESTClientForConfigAndClient(config, f.httpClient)
	f.err = errors.Join(f.err, err)
	return client
}
