// Package noobaacore stands in for NooBaa's core: the four management calls that Holdfast makes,
// and as much of S3 as listing buckets takes.
package noobaacore

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
)

// Bucket is the one bucket of every system.
const Bucket = "first.bucket"

// System is what the core keeps on its volume. The zero value is none.
type System struct {
	Name, Email, Password string
	AccessKey, SecretKey  string
	Tokens                []string
}

// Fault is a way for a call to go wrong.
type Fault int

// The faults.
const (
	None       Fault = iota
	Fail             // answers INTERNAL without acting, and quotes the request
	Hang             // neither acts nor answers
	LoseAnswer       // acts, and never answers
)

// Core is safe for concurrent use. The zero value has no system, and keeps one in memory.
type Core struct {
	mu     sync.Mutex
	file   string
	system System
	faults map[string]Fault
	calls  map[string]int
}

// Open returns a core that keeps its system in a file.
func Open(file string) (*Core, error) {
	c := &Core{file: file}
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err != nil {
		return nil, err
	}
	return c, json.Unmarshal(text, &c.system)
}

// System returns the current state.
func (c *Core) System() System {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.system
}

// SetSystem replaces the state.
func (c *Core) SetSystem(system System) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.system = system
}

// SetFaults replaces the faults, which are by method.
func (c *Core) SetFaults(faults map[string]Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = faults
}

// Calls counts the calls of a method so far.
func (c *Core) Calls(method string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls[method]
}

type object = map[string]any

type call struct {
	API, Method string
	Token       string `json:"auth_token"`
	Params      map[string]string
}

// ServeManagement serves the RPC.
func (c *Core) ServeManagement(w http.ResponseWriter, r *http.Request) {
	var in call
	body, err := io.ReadAll(r.Body)
	if err != nil || r.Method != http.MethodPut || r.URL.Path != "/rpc/" || json.Unmarshal(body, &in) != nil {
		http.Error(w, "the stand-in has no console", http.StatusNotFound)
		return
	}
	reply, code, fault := c.take(in)
	if fault == Hang || fault == LoseAnswer {
		<-r.Context().Done()
		return
	}
	answer := object{"op": "res", "reqid": "1", "took": 1.5}
	if code != "" {
		answer["error"] = object{"rpc_code": code, "message": "cannot do " + string(body)}
	} else {
		answer["reply"] = reply
	}
	_ = json.NewEncoder(w).Encode(answer) // the client notices
}

func (c *Core) take(in call) (reply object, code string, fault Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calls == nil {
		c.calls = map[string]int{}
	}
	c.calls[in.Method]++
	if fault = c.faults[in.Method]; fault == Fail || fault == Hang {
		return nil, "INTERNAL", fault
	}
	reply, code = c.act(in)
	if c.file != "" {
		if text, err := json.Marshal(c.system); err != nil || os.WriteFile(c.file, text, 0o600) != nil {
			code = "INTERNAL"
		}
	}
	return reply, code, fault
}

func (c *Core) act(in call) (reply object, code string) {
	s, p := &c.system, in.Params
	issue := func() string {
		s.Tokens = append(s.Tokens, rand.Text())
		return s.Tokens[len(s.Tokens)-1]
	}
	switch in.API + "." + in.Method {
	case "auth_api.read_auth":
		return object{}, ""
	case "auth_api.create_auth":
		if s.Name == "" || p["system"] != s.Name || p["role"] != "admin" || p["email"] != s.Email || p["password"] != s.Password {
			return nil, "UNAUTHORIZED"
		}
		return object{"token": issue()}, ""
	case "system_api.create_system":
		if p["name"] == "" || p["email"] == "" || p["password"] == "" {
			return nil, "INVALID_SCHEMA_PARAMS"
		} else if s.Name != "" {
			return nil, "CONFLICT"
		}
		*s = System{Name: p["name"], Email: p["email"], Password: p["password"], AccessKey: rand.Text(), SecretKey: rand.Text()}
		return object{"token": issue(), "operator_token": "not the admin's"}, ""
	case "account_api.list_accounts":
		if !slices.Contains(s.Tokens, in.Token) {
			return nil, "UNAUTHORIZED"
		}
		admin := object{"email": s.Email}
		if s.AccessKey != "" {
			admin["access_keys"] = []object{{"access_key": s.AccessKey, "secret_key": s.SecretKey}}
		}
		other := object{"email": "operator@noobaa.io", "access_keys": []object{{"access_key": "other", "secret_key": "other"}}}
		return object{"accounts": []object{other, admin}}, ""
	}
	return nil, "NO_SUCH_RPC_SERVICE"
}

// ServeS3 lists the buckets for a request that names the admin's access key. It checks no signature.
func (c *Core) ServeS3(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/xml")
	if key := c.System().AccessKey; key == "" || !strings.Contains(r.Header.Get("Authorization"), "Credential="+key+"/") {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, "<Error><Code>InvalidAccessKeyId</Code></Error>")
		return
	}
	fmt.Fprint(w, "<ListAllMyBucketsResult><Buckets><Bucket><Name>"+Bucket+
		"</Name><CreationDate>2019-09-01T00:00:00.000Z</CreationDate></Bucket></Buckets></ListAllMyBucketsResult>")
}
