package clusterconfig

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
)

// follow applies edits in turn, with a restart after each.
func follow(t *testing.T, texts ...string) (d Document) {
	t.Helper()
	for _, text := range texts {
		next, err := mustRead(t, text).Following(d)
		if err != nil {
			t.Fatal(err)
		}
		if d, err = Decode(next.Encode()); err != nil {
			t.Fatal(err)
		}
	}
	return d
}

func TestABadEditChangesNothingThatWorked(t *testing.T) {
	want := mustRead(t, clean)
	beforeWeb, _, _ := strings.Cut(clean, "      web:")
	for name, text := range map[string]string{
		"mistyped address":          edit("10.0.0.201", "10.0.0.2011"),
		"mistyped managed address":  edit("10.0.0.100", "224.0.0.100"),
		"copied to an earlier pool": edit("- 10.0.0.150", "- 10.0.0.150\n          - 10.0.0.200"),
		"copied to the managed one": edit("10.0.0.100", "10.0.0.200"),
		"emptied pool":              edit("\n          - 10.0.0.150", " []"),
		"misspelt addresses":        edit("addresses", "adresses"),
		"misspelt selector":         edit("nodeSelector", "nodeselector"),
		"misspelt check":            edit("httpGet", "httpget"),
		"misspelt port":             edit("port:", "prot:"),
		"misspelt pools":            edit("virtualIPPools", "virtualIpPools"),
		"misspelt managed":          edit("managedVirtualIP", "managedVIP"),
		"port out of range":         edit("8080", "80800"),
		"invalid selector":          edit(`"true"`, `"tr ue"`),
		"pool indented too far":     beforeWeb + "        web: {addresses: [10.0.0.200]}\n",
	} {
		t.Run(name, func(t *testing.T) {
			got := follow(t, clean, text, text)
			if diff := cmp.Diff(want.Pools, got.Pools); diff != "" || len(got.Problems) == 0 {
				t.Errorf("problems %v, pools:\n%s", got.Problems, diff)
			}
			if fixed := follow(t, clean, text, clean); len(fixed.Problems) > 0 || fixed.Version != want.Version {
				t.Errorf("after the fix: %v", fixed.Problems)
			}
		})
	}
}

func TestWhatIsKeptAndForHowLong(t *testing.T) {
	addresses := func(list string) string { return withPools("a: {addresses: [" + list + "]}") }
	for name, c := range map[string]struct {
		edits []string
		want  string
	}{
		"a sound edit removes":           {[]string{addresses("1.0.0.1, 1.0.0.2"), addresses("1.0.0.1")}, "[1.0.0.1]"},
		"a faulty edit only adds":        {[]string{addresses("1.0.0.1"), addresses("x, 1.0.0.3")}, "[1.0.0.1 1.0.0.3]"},
		"the fix removes what was kept":  {[]string{addresses("1.0.0.1"), addresses("x"), addresses("1.0.0.2")}, "[1.0.0.2]"},
		"an old fault blocks no removal": {[]string{addresses("1.0.0.1, 1.0.0.2, x"), addresses("1.0.0.2, x")}, "[1.0.0.2]"},
		"a bad address keeps only its own pool": {[]string{
			withPools("a: {addresses: [1.0.0.1]}, b: {addresses: [1.0.0.2]}"), addresses("1.0.0.1, x"),
		}, "[1.0.0.1]"},
	} {
		if got := fmt.Sprint(follow(t, c.edits...).Addresses()); got != c.want {
			t.Errorf("%s: serves %s, want %s", name, got, c.want)
		}
	}
}

// Only a cut at the very end of a line can pass for an edit, and the daemon waits for the writer in that case.
func TestAFileCutWithinALineLosesNothing(t *testing.T) {
	previous := mustRead(t, clean)
	for size := 1; size < len(clean); size++ {
		d, err := Read([]byte(clean[:size]))
		if err == nil {
			d, err = d.Following(previous)
		}
		if err == nil && clean[size-1] != '\n' && !slices.Equal(d.Addresses(), previous.Addresses()) {
			t.Errorf("cut after %q: serves %v", clean[size-20:size], d.Addresses())
		}
	}
}

func TestASelectorThatMatchesNoNode(t *testing.T) {
	nodes := []Node{{Labels: map[string]string{"edge": "true"}}}
	previous := mustRead(t, clean).Among(nodes)
	edited := mustRead(t, edit("edge:", "egde:"))
	kept, _ := edited.Among(nodes).Following(previous)
	if len(previous.Problems) > 0 || kept.Pools["web"].NodeSelector["edge"] != "true" || !strings.Contains(fmt.Sprint(kept.Problems), `"egde=true" matches no node`) {
		t.Errorf("selector %v, problems %v", kept.Pools["web"].NodeSelector, kept.Problems)
	}
	nodes[0].Labels["egde"] = "true"
	if matched, _ := edited.Among(nodes).Following(kept); matched.Pools["web"].NodeSelector["egde"] != "true" || len(matched.Problems) > 0 {
		t.Errorf("once a node matches: selector %v, problems %v", matched.Pools["web"].NodeSelector, matched.Problems)
	}
}

func TestObjects(t *testing.T) {
	object := func(text, lastApplied string) *v1alpha1.ClusterConfig {
		o := &v1alpha1.ClusterConfig{}
		if err := yaml.Unmarshal([]byte(text), o); err != nil {
			t.Fatal(err)
		}
		o.UID, o.Generation, o.Annotations = "u", 2, map[string]string{corev1.LastAppliedConfigAnnotation: lastApplied}
		return o
	}
	misspelt := withPools("a: {addresses: [1.0.0.1], nodeSelecter: {a: b}}")
	if d := FromObject(object(misspelt, misspelt)); !strings.Contains(fmt.Sprint(d.Problems), "a.nodeSelecter: unknown") {
		t.Errorf("a pruned field gave %v", d.Problems)
	}
	previous := FromObject(object(clean, misspelt))
	if len(previous.Problems) > 0 || !previous.Deleted().Version.After(previous.Version) {
		t.Errorf("an outdated annotation gave %+v", previous)
	}
	huge, _ := FromObject(object(withPools("p: {addresses: "+manyAddresses(MaxAddresses+1)+"}"), "")).Following(previous)
	if !cmp.Equal(huge.Pools, previous.Pools) || huge.Problems[0].Code != TooManyAddresses {
		t.Errorf("too many addresses gave %d pools and %v", len(huge.Pools), huge.Problems)
	}
}
