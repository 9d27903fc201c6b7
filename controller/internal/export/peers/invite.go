package peers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/kubeapi"
)

const (
	serviceAccount = "holdfast-peer"
	// invitationLabel marks the empty Secrets that tokens are bound to.
	invitationLabel = "holdfast.dev/invitation"
	// minValidity is the least that the API server grants.
	minValidity = 10 * time.Minute
)

// InviteOptions are the argument and flags of `holdfast peer invite`.
type InviteOptions struct {
	// Name tells invitations apart, so that each can be revoked alone. It may be empty.
	Name string
	// Kubeconfig and Context choose the cluster to be read. They have kubectl's defaults.
	Kubeconfig, Context string
	// Namespace is Holdfast's there, and PeerNamespace is Holdfast's in the invited cluster if that differs.
	Namespace, PeerNamespace string
	// ClusterID, Server and TLSServerName override what the cluster and the kubeconfig say.
	ClusterID, Server, TLSServerName string
	Validity                         time.Duration
}

// Invitation lets another cluster read this one's offers.
type Invitation struct {
	// Manifest is the Secret to apply there. It holds a token.
	Manifest          []byte
	ClusterID, Server string
	Expires           time.Time
	// Anchor names the Secret in this cluster whose deletion revokes the token.
	Anchor string
}

// Invite makes a token for the peers' ServiceAccount.
func Invite(ctx context.Context, lease string, o InviteOptions) (*Invitation, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	config, cluster, err := o.load()
	if err != nil {
		return nil, err
	}
	client, err := kubeapi.FromConfig(config)
	if err != nil {
		return nil, err
	}
	invitation := &Invitation{Server: cluster.Server, Anchor: "holdfast-invitation"}
	if o.Name != "" {
		invitation.Anchor += "-" + o.Name
	}
	if invitation.ClusterID, err = o.clusterID(ctx, client, lease); err != nil {
		return nil, err
	}
	if _, err := kubeconfigFor(invitation.ClusterID, cluster, "none"); err != nil { // before anything is made
		return nil, err
	}
	token, err := o.requestToken(ctx, client, invitation.Anchor)
	if err != nil {
		return nil, err
	}
	kubeconfig, err := kubeconfigFor(invitation.ClusterID, cluster, token.Token)
	if err != nil {
		return nil, err
	}
	invitation.Expires = token.ExpirationTimestamp.Time
	invitation.Manifest, err = yaml.Marshal(&corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cmp.Or(o.PeerNamespace, o.Namespace), Name: "holdfast-peer-" + invitation.ClusterID,
			Labels: map[string]string{Label: invitation.ClusterID},
		},
		Data: map[string][]byte{kubeconfigField: kubeconfig, namespaceField: []byte(o.Namespace)},
	})
	return invitation, err
}

func (o InviteOptions) check() error {
	switch {
	case o.Name != "" && CheckID(o.Name) != nil:
		return fmt.Errorf("%q cannot name an invitation; use the id of the invited cluster: %w", o.Name, CheckID(o.Name))
	case o.ClusterID != "" && CheckID(o.ClusterID) != nil:
		return fmt.Errorf("--cluster-id %q: %w", o.ClusterID, CheckID(o.ClusterID))
	case !offer.IsLabel(o.Namespace):
		return fmt.Errorf("--namespace %q: not a valid name for a namespace", o.Namespace)
	case o.PeerNamespace != "" && !offer.IsLabel(o.PeerNamespace):
		return fmt.Errorf("--peer-namespace %q: not a valid name for a namespace", o.PeerNamespace)
	case o.Validity < minValidity:
		return fmt.Errorf("--valid-for %s: must be at least %s", o.Validity, minValidity)
	}
	return nil
}

// load returns the caller's access, and how the peer is to find the same server.
func (o InviteOptions) load() (*rest.Config, *api.Cluster, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = o.Kubeconfig, nil
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: o.Context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, nil, errors.New("there is no kubeconfig: pass --kubeconfig, or set KUBECONFIG")
	}
	if err == nil {
		err = rest.LoadTLSFiles(config)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return config, &api.Cluster{
		Server: cmp.Or(o.Server, config.Host), TLSServerName: cmp.Or(o.TLSServerName, config.ServerName),
		CertificateAuthorityData: config.CAData, InsecureSkipTLSVerify: config.Insecure,
	}, nil
}

func (o InviteOptions) clusterID(ctx context.Context, client *kubeapi.Client, name string) (string, error) {
	lease := &coordinationv1.Lease{}
	if err := client.Coordination.Get().Namespace(o.Namespace).Resource("leases").Name(name).Do(ctx).Into(lease); err != nil && !apierrors.IsNotFound(err) {
		return "", fmt.Errorf("reading the cluster's id: %w", err)
	}
	id := readCard(lease.Annotations).ID
	switch {
	case id == "" && o.ClusterID == "":
		return "", fmt.Errorf("no Holdfast with a cluster id runs in the namespace %s; set the chart's value clusterID, or pass the id that it will have as --cluster-id", o.Namespace)
	case id != "" && o.ClusterID != "" && id != o.ClusterID:
		return "", fmt.Errorf("--cluster-id %s: this kubeconfig leads to the cluster %s", o.ClusterID, id)
	}
	return cmp.Or(id, o.ClusterID), nil
}

// requestToken binds the token to an empty Secret, which makes it revocable without storing it.
func (o InviteOptions) requestToken(ctx context.Context, client *kubeapi.Client, anchor string) (*authenticationv1.TokenRequestStatus, error) {
	err := client.Core.Get().Namespace(o.Namespace).Resource("serviceaccounts").Name(serviceAccount).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no ServiceAccount %s/%s; install the chart with the controller mcs or kubeslice on", o.Namespace, serviceAccount)
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: anchor, Labels: map[string]string{invitationLabel: o.Name}}}
	if err = client.Core.Post().Namespace(o.Namespace).Resource("secrets").Body(secret).Do(ctx).Error(); err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, fmt.Errorf("creating the Secret %s: %w", anchor, err)
	}
	request := &authenticationv1.TokenRequest{
		TypeMeta: metav1.TypeMeta{APIVersion: authenticationv1.SchemeGroupVersion.String(), Kind: "TokenRequest"},
		Spec: authenticationv1.TokenRequestSpec{
			ExpirationSeconds: new(int64(o.Validity / time.Second)),
			BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: anchor},
		},
	}
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	result := client.Core.Post().Namespace(o.Namespace).Resource("serviceaccounts").Name(serviceAccount).SubResource("token").
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).Body(body).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, fmt.Errorf("requesting a token: %w", err)
	}
	if answer, _ := result.Raw(); json.Unmarshal(answer, request) != nil || request.Status.Token == "" {
		return nil, errors.New("requesting a token: the API server sent none")
	}
	return &request.Status, nil
}

// kubeconfigFor fails for a kubeconfig that the invited cluster would refuse.
func kubeconfigFor(id string, cluster *api.Cluster, token string) ([]byte, error) {
	text, err := clientcmd.Write(api.Config{
		CurrentContext: id,
		Contexts:       map[string]*api.Context{id: {Cluster: id, AuthInfo: serviceAccount}},
		Clusters:       map[string]*api.Cluster{id: cluster},
		AuthInfos:      map[string]*api.AuthInfo{serviceAccount: {Token: token}},
	})
	if err != nil {
		return nil, err
	}
	if _, err := connect(text); err != nil {
		return nil, fmt.Errorf("the invitation %w; see --server", err)
	}
	return text, nil
}
