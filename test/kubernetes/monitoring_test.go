package kubernetes

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/test/internal/lab"
)

var (
	selectorPattern = regexp.MustCompile(`holdfast_\w+(\{[^}]*\})?`)
	// The labels that a query groups by, and those that its legend or annotations print.
	labelsPattern = regexp.MustCompile(`by \(([^)]*)\)|\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
)

type query struct{ expr, text string }

func shippedQueries(t *testing.T) (queries []query) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Expr        string
				Annotations map[string]string
			}
		}
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	for _, name := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile(lab.RepoPath(t, "deploy/chart/monitoring", name))
		if err == nil {
			err = yaml.Unmarshal(text, &file)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if len(file.Groups) == 0 || len(file.Panels) == 0 {
		t.Fatal("found no alerts, or no panels")
	}
	for _, rule := range file.Groups[0].Rules {
		queries = append(queries, query{rule.Expr, fmt.Sprint(rule.Annotations)})
	}
	for _, panel := range file.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, query{strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"), target.LegendFormat})
		}
	}
	return queries
}

type prometheus struct{ *lab.Host }

// series returns the labels of each series that an expression gives.
func (p prometheus) series(expr string) (labels []map[string]string, err error) {
	body, err := p.Get("http://127.0.0.1:9090/api/v1/query?query=" + url.QueryEscape(expr))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", expr, err)
	}
	var answer struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	err = json.Unmarshal([]byte(body), &answer)
	for _, result := range answer.Data.Result {
		labels = append(labels, result.Metric)
	}
	return labels, err
}

// alerting checks exactly which alerts are pending or firing. The names are in order.
func (p prometheus) alerting(want ...string) func() error {
	return func() error {
		series, err := p.series("count by (alertname) (ALERTS)")
		var got []string
		for _, labels := range series {
			got = append(got, labels["alertname"])
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("the alerts are %q, want %q", got, want)
		}
		return err
	}
}

// grounded checks that the query runs, that each selector in it finds real series, and that those have its labels.
func (p prometheus) grounded(q query) error {
	if _, err := p.series(q.expr); err != nil {
		return err
	}
	for _, selector := range selectorPattern.FindAllString(q.expr, -1) {
		series, err := p.series(selector)
		if err != nil {
			return err
		}
		if len(series) == 0 {
			return fmt.Errorf("no daemon exports %s", selector)
		}
		for _, match := range labelsPattern.FindAllStringSubmatch(q.expr+q.text, -1) {
			for label := range strings.SplitSeq(match[1]+match[2], ", ") {
				if series[0][label] == "" {
					return fmt.Errorf("%s has no label %s, which %s uses", selector, label, q.expr)
				}
			}
		}
	}
	return nil
}

func TestAlertsAndDashboardInARealPrometheus(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	nodes, addrs := l.AddNodes(2), l.LAN.VIPs(3)
	for _, node := range nodes {
		node.ServeHTTP(80)
	}
	web := pool("web", addrs[:2], lab.HTTPCheck(80))
	daemons := l.NewCluster(nodes, lab.Config(web), "--metrics-listen=:7949", "--rebalance-delay=1s")
	daemons.Start()
	daemons.WaitSettled()

	p := prometheus{l.AddHost("prometheus")}
	config := l.WriteFile("prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs: [{job_name: holdfast, static_configs: [{targets: ["%s:7949", "%s:7949"]}]}]
`, lab.RepoPath(t, "deploy/chart/monitoring/alerts.yaml"), nodes[0].Addr, nodes[1].Addr))
	p.Start("prometheus", "--config.file", config, "--storage.tsdb.path", filepath.Join(p.Dir, "data"), "--web.listen-address", "127.0.0.1:9090")

	t.Log("no alert on a healthy cluster")
	lab.Eventually(t, func() error {
		series, err := p.series("holdfast_build_info")
		if err == nil && len(series) != len(nodes) {
			return fmt.Errorf("%d nodes are scraped", len(series))
		}
		return err
	})
	lab.Eventually(t, p.alerting())
	lab.Consistently(t, quiet, p.alerting())

	t.Log("an address that no node may hold")
	daemons.SetConfig(lab.Config(web, pool("nowhere", addrs[2:], lab.NoCheck, "nodeSelector: {zone: mars}")))
	lab.Eventually(t, p.alerting("HoldfastAddressNotHeld", "HoldfastWarning"))
	for _, q := range shippedQueries(t) {
		if err := p.grounded(q); err != nil {
			t.Error(err)
		}
	}

	t.Log("a broken file, and a node's death")
	daemons.SetConfig("")
	nodes[0].PowerOff()
	lab.Eventually(t, p.alerting("HoldfastAddressNotHeld", "HoldfastConfigUnconfirmed", "HoldfastPeerUnreachable", "HoldfastWarning"))
}
