package v1alpha1

// HealthcheckSpec is a check that each node runs for itself.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.httpGet) && has(self.tcpSocket))",message="set httpGet or tcpSocket, not both"
// +kubebuilder:validation:XValidation:rule="has(self.httpGet) || has(self.tcpSocket) || !(has(self.interval) || has(self.timeout) || has(self.rise) || has(self.fall))",message="interval, timeout, rise and fall need httpGet or tcpSocket"
// +kubebuilder:validation:XValidation:rule="has(self.httpGet) || has(self.tcpSocket) || !has(self.required) || !self.required",message="required needs httpGet or tcpSocket"
type HealthcheckSpec struct {
	// A request that passes on any status below 400. Redirects are not followed.
	HTTPGet *HTTPGetSpec `json:"httpGet,omitempty"`
	// A connection that passes once it is accepted.
	TCPSocket *TCPSocketSpec `json:"tcpSocket,omitempty"`
	// The time between the starts of two probes; 500ms by default.
	Interval *Duration `json:"interval,omitempty"`
	// How long a probe may take; 2s by default.
	Timeout *Duration `json:"timeout,omitempty"`
	// Successes in a row that make a node healthy again; 3 by default.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	Rise *int32 `json:"rise,omitempty"`
	// Failures in a row that make a node unhealthy; 2 by default.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	Fall *int32 `json:"fall,omitempty"`
	// Withdraw the addresses while no node passes. By default they stay up.
	Required bool `json:"required,omitempty"`
}

// HTTPGetSpec is the request of a check.
//
// +kubebuilder:validation:XValidation:rule="!has(self.caBundle) || self.scheme != 'HTTP'",message="caBundle needs the scheme HTTPS"
type HTTPGetSpec struct {
	// The address to ask; by default the node's own.
	Host HostIP `json:"host,omitempty"`
	// HTTP or HTTPS.
	// +kubebuilder:validation:Enum=HTTP;HTTPS
	// +kubebuilder:default=HTTPS
	Scheme string `json:"scheme,omitempty"`
	// The TCP port, from 1 to 65535.
	// +kubebuilder:default=443
	Port *int `json:"port,omitempty"`
	// The path, with an optional query.
	Path string `json:"path,omitempty"`
	// Headers to send. Host is also the TLS server name.
	// +kubebuilder:validation:MaxItems=32
	HTTPHeaders []HTTPHeader `json:"httpHeaders,omitempty"`
	// The authorities that the server's certificate must come from, in PEM or its base64. Without it, nothing is verified.
	// +kubebuilder:validation:Pattern=`-----BEGIN CERTIFICATE-----|^[A-Za-z0-9+/=\s]{100,}$`
	CABundle *string `json:"caBundle,omitempty"`
}

// HTTPHeader is one header of a check's request.
type HTTPHeader struct {
	// The name, without a colon.
	// +kubebuilder:validation:Pattern=`^[\w!#$%&'*+.^\x60|~-]+$`
	Name string `json:"name"`
	// The value, on one line. Holdfast never shows it.
	// +kubebuilder:validation:Pattern=`^[^\x00-\x08\x0a-\x1f\x7f]*$`
	// +optional
	Value string `json:"value"`
}

// TCPSocketSpec is where a check connects.
type TCPSocketSpec struct {
	// The address to connect to; by default the node's own.
	Host HostIP `json:"host,omitempty"`
	// The TCP port.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port"`
}
