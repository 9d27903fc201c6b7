package healthcheck

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

// ParseCABundle reads certificates in PEM, or the base64 of that as Kubernetes writes a caBundle.
// Unlike x509's own reader it skips nothing, and its errors quote nothing, since a key may be there by mistake.
func ParseCABundle(bundle string) (*x509.CertPool, error) {
	rest, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(bundle), ""))
	if err != nil {
		rest = []byte(bundle)
	}
	count := bytes.Count(rest, []byte("-----BEGIN "))
	if count == 0 {
		return nil, errors.New("has no certificate; give the PEM text itself, or its base64")
	}
	roots := x509.NewCertPool()
	for range count {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			return nil, errors.New("has a PEM block that is cut off or has lost its line breaks; in YAML, begin the value with |")
		}
		if block.Type != "CERTIFICATE" {
			return nil, errors.New("has a PEM block that is no certificate; leave keys out")
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("has a damaged certificate: %w", err)
		}
		roots.AddCert(certificate)
	}
	return roots, nil
}
