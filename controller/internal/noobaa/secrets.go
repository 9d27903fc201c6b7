package noobaa

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/internal/noobaa/rpc"
)

// The Secrets unlock the volumes, so like them they have no owner and outlive the NooBaa.
// Each generated value is in two of them, from which any one that is lost is made again as it was.
const (
	serverSecret   = "noobaa-server"
	operatorSecret = "noobaa-operator"
	adminSecret    = "noobaa-admin"

	keyJWT          = "jwt"
	keyServerSecret = "server_secret"
	keyEmail        = "email"
	keyPassword     = "password"
	keyToken        = "auth_token"

	adminEmail = "admin@noobaa.io"
)

var secretNames = []string{serverSecret, operatorSecret, adminSecret}

// secrets are by name, with nil for one that does not exist.
type secrets map[string]*corev1.Secret

// value returns the first that the named Secrets have.
func (s secrets) value(key string, names ...string) string {
	for _, name := range names {
		if secret := s[name]; secret != nil && len(secret.Data[key]) > 0 {
			return string(secret.Data[key])
		}
	}
	return ""
}

type credentials struct {
	jwt, serverSecret string
	login             rpc.Login
}

// credentials generates what is missing, unless something exists that was made with the lost value.
func (s secrets) credentials(inUse bool) (credentials, error) {
	var err error
	read := func(key, home, spare string, encode func([]byte) string) string {
		if value := s.value(key, home, spare); value != "" {
			return value
		}
		if inUse {
			err = cmp.Or(err, reject(reasonSecretMissing, "the key %s of the Secret %s is missing, as is its copy in %s, and the system's data "+
				"may depend on it; restore it, or start afresh by deleting the NooBaa and its volume claims", key, home, spare))
		}
		random := make([]byte, 16)
		rand.Read(random)
		return encode(random)
	}
	c := credentials{
		jwt:          read(keyJWT, serverSecret, operatorSecret, base64.StdEncoding.EncodeToString),
		serverSecret: read(keyServerSecret, serverSecret, operatorSecret, hex.EncodeToString),
		login: rpc.Login{
			System: systemName, Email: cmp.Or(s.value(keyEmail, operatorSecret, adminSecret), adminEmail),
			Password: read(keyPassword, operatorSecret, adminSecret, base64.StdEncoding.EncodeToString),
			Token:    s.value(keyToken, operatorSecret),
		},
	}
	return c, err
}

// readSecrets does not take the cache's word that one is missing.
func (s *system) readSecrets(ctx context.Context) (secrets, error) {
	found := secrets{}
	for _, name := range secretNames {
		if found[name] = s.secrets[name].Get(s.namespace, name); found[name] == nil {
			var err error
			if found[name], err = frame.Secrets.Get(ctx, s.env, s.namespace, name); err != nil {
				return nil, secretError{name, err}
			}
		}
	}
	return found, nil
}

// storeCredentials writes all generated values in one request first, so an interruption loses either all or none.
func (s *system) storeCredentials(ctx context.Context, live secrets, c credentials) error {
	err := s.storeSecret(ctx, live, operatorSecret, map[string]string{
		keyEmail: c.login.Email, keyPassword: c.login.Password, keyJWT: c.jwt, keyServerSecret: c.serverSecret,
	})
	if err == nil {
		err = s.storeSecret(ctx, live, serverSecret, map[string]string{keyJWT: c.jwt, keyServerSecret: c.serverSecret})
	}
	if err == nil && live[adminSecret] != nil {
		err = s.storeSecret(ctx, live, adminSecret, nil) // it may have an owner to lose
	}
	return err
}

func (s *system) storeAdmin(ctx context.Context, live secrets, login rpc.Login, admin rpc.Admin) error {
	if admin.Token != "" {
		if err := s.storeSecret(ctx, live, operatorSecret, map[string]string{keyToken: admin.Token}); err != nil {
			return err
		}
	}
	if admin.AccessKey == "" {
		return nil
	}
	return s.storeSecret(ctx, live, adminSecret, map[string]string{
		"system": login.System, keyEmail: login.Email, keyPassword: login.Password,
		"AWS_ACCESS_KEY_ID": admin.AccessKey, "AWS_SECRET_ACCESS_KEY": admin.SecretKey,
	})
}

// storeSecret sets keys and leaves the others. It fails with a conflict if live is out of date, and updates it otherwise.
func (s *system) storeSecret(ctx context.Context, live secrets, name string, values map[string]string) error {
	changed := map[string][]byte{}
	for key, value := range values {
		if live.value(key, name) != value {
			changed[key] = []byte(value)
		}
	}
	var err error
	secret, meta := live[name], objectMeta(s.namespace, name)
	if secret == nil {
		secret, err = frame.Secrets.Create(ctx, s.env, &corev1.Secret{ObjectMeta: meta, Type: corev1.SecretTypeOpaque, Data: changed})
	} else {
		// The original operator made the NooBaa their owner.
		owners := slices.DeleteFunc(slices.Clone(secret.OwnerReferences), func(o metav1.OwnerReference) bool { return o.Kind == noobaas.Kind.Kind })
		if len(changed) > 0 || len(owners) < len(secret.OwnerReferences) {
			secret, err = frame.Secrets.Patch(ctx, s.env, secret, map[string]any{
				"metadata": map[string]any{"labels": meta.Labels, "ownerReferences": owners}, "data": changed,
			})
		}
	}
	if err != nil {
		return secretError{name, err}
	}
	live[name] = secret
	return nil
}

// secretError leaves out the server's message, in which a validator or webhook may quote the Secret.
type secretError struct {
	name string
	err  error
}

func (e secretError) Error() string {
	return fmt.Sprintf("Secret %s: the request failed (%s)", e.name, cmp.Or(apierrors.ReasonForError(e.err), "no reason given"))
}

func (e secretError) Unwrap() error { return e.err }
