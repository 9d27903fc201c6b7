package controller

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/controller/internal/kubeapi"
	"holdfast.dev/holdfast/vip"
)

const (
	secretName  = "holdfast-keys"
	secretField = "keys"
)

// keyring follows the Secret of gossip keys, and makes it when it is missing.
type keyring struct {
	client   *kubeapi.Client
	options  Options
	informer *kubeapi.Informer[*corev1.Secret]
	wake     chan struct{}

	mu   sync.Mutex
	keys []vip.Key // the last good content of the Secret
	err  error
}

func newKeyring(client *kubeapi.Client, options Options, trouble *trouble) *keyring {
	k := &keyring{client: client, options: options, wake: make(chan struct{}, 1)}
	source := kubeapi.Source{Client: client.Core, Resource: "secrets", Namespace: options.Namespace, Fields: kubeapi.Named(secretName)}
	k.informer = kubeapi.NewInformer(source, &corev1.Secret{}, kubeapi.Hooks[*corev1.Secret]{
		OnChange: func() {
			select {
			case k.wake <- struct{}{}:
			default:
			}
		},
		OnResult: func(err error) { trouble.set(aboutSecret, err) },
	})
	return k
}

func (k *keyring) current() ([]vip.Key, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.keys, k.err
}

func (k *keyring) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return k.informer.Run(ctx) })
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return group.Wait()
		case <-k.wake:
		case <-retry:
		}
		retry = nil
		switch secrets, synced := k.informer.Items(); {
		case len(secrets) > 0:
			k.update(vip.ParseKeys(secrets[0].Data[secretField]))
		case synced:
			if err := k.create(ctx); err != nil {
				k.update(nil, err)
			}
			retry = time.After(2 * time.Second)
		}
	}
}

func (k *keyring) update(keys []vip.Key, err error) {
	k.mu.Lock()
	if k.err = nil; err == nil {
		k.keys = keys
	} else {
		k.err = fmt.Errorf("the field %q of the Secret %s/%s: %w", secretField, k.options.Namespace, secretName, err)
	}
	k.mu.Unlock()
	k.options.OnChange()
}

// create races the other nodes. The winner's keys reach everyone, itself included, through the watch.
func (k *keyring) create(ctx context.Context) error {
	keys, _ := k.current()
	if len(keys) == 0 {
		keys = k.options.Keys
	}
	if len(keys) == 0 {
		keys = []vip.Key{vip.NewKey()}
	}
	var text []byte
	for _, key := range keys {
		text = append(text, key.Encode()+"\n"...)
	}
	err := k.client.Core.Post().Namespace(k.options.Namespace).Resource("secrets").Timeout(10 * time.Second).Body(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: secretName, Labels: map[string]string{"app.kubernetes.io/name": "holdfast"}},
		Data:       map[string][]byte{secretField: text},
	}).Do(ctx).Error()
	if err == nil {
		k.options.Log.Info("created the Secret of gossip keys", "name", secretName)
	} else if !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("cannot create it: %w", err)
	}
	return nil
}
