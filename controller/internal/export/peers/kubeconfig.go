package peers

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"holdfast.dev/holdfast/controller/internal/kubeapi"
)

// connect returns a client for a kubeconfig that stands by itself. It opens no connection.
// No error quotes the kubeconfig or wraps an error that might.
func connect(kubeconfig []byte) (*kubeapi.Client, error) {
	if len(kubeconfig) == 0 {
		return nil, errors.New("is missing or empty")
	}
	file, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return nil, errors.New("is not a kubeconfig in YAML or JSON")
	}
	if field := forbiddenField(file); field != "" {
		return nil, fmt.Errorf("has the field %s; a peer's kubeconfig may not run commands, name local files or impersonate", field)
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil || file.Clusters[current.Cluster] == nil || file.AuthInfos[current.AuthInfo] == nil {
		return nil, errors.New("has no current-context that names one of its clusters and one of its users")
	}
	cluster, user := file.Clusters[current.Cluster], file.AuthInfos[current.AuthInfo]
	server, err := url.Parse(cluster.Server)
	if err != nil || server.Scheme != "https" || server.Host == "" || server.User != nil || server.RawQuery != "" {
		return nil, errors.New("has a server that is not of the form https://HOST[:PORT][/PATH]")
	}
	config := &rest.Config{
		Host: cluster.Server, BearerToken: strings.TrimSpace(user.Token), Username: user.Username, Password: user.Password,
		TLSClientConfig: rest.TLSClientConfig{
			Insecure: cluster.InsecureSkipTLSVerify, ServerName: cluster.TLSServerName,
			CAData: cluster.CertificateAuthorityData, CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
		},
		WrapTransport: func(next http.RoundTripper) http.RoundTripper { return noRedirects{next} },
	}
	if cluster.ProxyURL != "" {
		proxy, err := url.Parse(cluster.ProxyURL)
		if err != nil || proxy.Host == "" {
			return nil, errors.New("has a proxy-url that is not a URL")
		}
		config.Proxy = http.ProxyURL(proxy)
	}
	client, err := kubeapi.FromConfig(config)
	if err != nil {
		return nil, errors.New("has a certificate or key that cannot be read, or settings that exclude each other")
	}
	return client, nil
}

// forbiddenField looks at every entry, in use or not.
func forbiddenField(file *api.Config) string {
	for _, cluster := range file.Clusters {
		if cluster.CertificateAuthority != "" {
			return "certificate-authority"
		}
	}
	found := ""
	for _, user := range file.AuthInfos {
		for field, set := range map[string]bool{
			"exec": user.Exec != nil, "auth-provider": user.AuthProvider != nil, "tokenFile": user.TokenFile != "",
			"client-certificate": user.ClientCertificate != "", "client-key": user.ClientKey != "", "as": user.Impersonate != "",
		} {
			if set {
				found = max(found, field) // the same one each time
			}
		}
	}
	return found
}

var errRedirect = errors.New("it answers with a redirect, which is not followed")

// noRedirects keeps a peer from pointing this node, and the token, at another host.
type noRedirects struct{ next http.RoundTripper }

func (n noRedirects) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := n.next.RoundTrip(request)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices && response.StatusCode < http.StatusBadRequest {
		response.Body.Close()
		return nil, errRedirect
	}
	return response, err
}
