package e2e

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/publish"
	"github.com/corbel-iam/corbel/internal/testkit"
)

var (
	chainTargets    = []string{"system", "domain:acme", "project:web", "project:web-staging", "project:billing", "project:lab"}
	chainOperations = []string{list, remove, listPorts, "network:ports:create", "compute:hypervisors:list"}
	chainPatterns   = append([]string{"*:*:*", "compute:*:*", "*:*:list", "network:ports:*"}, chainOperations...)
	// chainParents is the example cloud's hierarchy.
	chainParents = map[string]string{
		"domain:acme": "system", "project:lab": "system", "project:web": "domain:acme", "project:billing": "domain:acme", "project:web-staging": "project:web",
	}
)

// narrowing is what one exchange asks for. Nil leaves a member out.
type narrowing struct {
	Services   []string `json:"-"`
	Targets    []string `json:"targets,omitzero"`
	Operations []string `json:"operations,omitzero"`
}

func drawNarrowing(t *rapid.T) narrowing {
	some := func(label string, from []string) []string {
		if rapid.SampledFrom([]bool{true, true, false}).Draw(t, "no "+label) {
			return nil
		}
		size := rapid.SampledFrom([]int{2, 1, 2, 1, 2, 0}).Draw(t, label)
		return rapid.Permutation(from).Draw(t, label)[:size]
	}
	return narrowing{some("services", []string{"compute", "network"}), some("targets", chainTargets), some("operations", chainPatterns)}
}

// admits is the narrowing's meaning, worked out without the evaluator.
func (n narrowing) admits(target, operation string) bool {
	for n.Targets != nil && target != "" && !slices.Contains(n.Targets, target) {
		target = chainParents[target]
	}
	name := testkit.Must(iam.ParsePattern(operation))
	matches := func(pattern string) bool { return testkit.Must(iam.ParsePattern(pattern)).Covers(name) }
	return target != "" && (len(n.Services) == 0 || slices.Contains(n.Services, name.Service)) &&
		(n.Operations == nil || slices.ContainsFunc(n.Operations, matches))
}

// powers holds each operation that is allowed and each role that is shown, with its target.
type powers map[power]bool

type power struct{ target, operation, role string }

func (c *client) powersOf(jwt string) powers {
	var checks []string
	for _, target := range chainTargets {
		checks = append(checks, strings.Replace(question("", target, chainOperations...), `"subject":{},`, "", 1))
	}
	held := make(powers)
	for i, answer := range parse[batchAnswer](c.ok(post, check.CheckPath, batch(jwt, checks...)).body).Checks {
		for operation, result := range answer.Results {
			if result.Allowed {
				held[power{target: chainTargets[i], operation: operation}] = true
			}
		}
		for _, role := range answer.Roles {
			held[power{target: chainTargets[i], role: role}] = true
		}
	}
	return held
}

// link is a token in a tree of exchanges.
type link struct {
	jwt    string
	parent *link
}

func (l *link) under(other *link) bool { return l != nil && (l == other || l.parent.under(other)) }

// exchanges is a cluster, and the tree of tokens of one trial.
type exchanges struct {
	ops, heat *client
	// askers are the public listener, and a service at another voter.
	askers []*client
	nodes  []*client
	issuer *testkit.Issuer

	user  string
	links []*link
	// endings are records, each of which ends the root.
	endings []string
}

func (x *exchanges) write(records ...string) { x.settle(x.ops.writeRecords(records...)) }

func (x *exchanges) settle(version string) {
	for _, node := range x.nodes {
		node.reach(version)
	}
}

func staging(parent string) string {
	return fmt.Sprintf(`{"kind":"project","id":"web-staging","domain_id":"acme","parent_id":%q}`, parent)
}

// plant makes a new user, and a root token of theirs.
func (x *exchanges) plant(t *rapid.T) {
	x.user = rand.Text()
	caller := &iam.Caller{SpiffeID: heatID, Class: iam.ClassCore, Targets: []iam.Target{iam.System}, UserID: x.user}
	grant := &iam.ServiceGrant{ID: x.user, UserID: x.user, Grantee: heatID, ProjectID: "web", RoleIDs: []string{"member"}}
	trusted := x.issuer.Record(rapid.SampledFrom([]iam.Target{iam.System, {Kind: iam.DomainTarget, ID: "acme"}}).Draw(t, "speaks for"))
	x.write(line(&iam.User{ID: x.user, DomainID: "acme"}), line(caller), line(grant), line(trusted), staging("web"),
		fmt.Sprintf(`{"kind":"grant","actor":"user:%s","role_id":%q,"target":%q,"reach":"subtree"}`, x.user,
			rapid.SampledFrom([]string{"admin", "member", "reader"}).Draw(t, "role"), rapid.SampledFrom(chainTargets[:3]).Draw(t, "on")))

	var root string
	x.endings = []string{plus(line(&iam.User{ID: x.user, DomainID: "acme"}), "delete", "true")}
	switch rapid.SampledFrom([]string{"issuer", "service grant", "client", "operator", "issuer"}).Draw(t, "root") {
	case "issuer":
		claims := rapid.SampledFrom([]string{
			`{}`, `{"aud":["openstack-apis:compute"]}`, `{"restrictions":{"targets":["project:web"]}}`,
			`{"restrictions":{"operations":["*:*:list"]}}`, `{"delegation_context":{"project_id":"web","role_ids":["reader"]}}`,
		}).Draw(t, "claims")
		root = x.issuer.Token(strings.Replace(plus(claims, "sub", `"`+x.user+`"`), ",}", "}", 1), rapid.SampledFrom([]string{"", "jti", "iat"}).Draw(t, "omitted"))
		elsewhere := *trusted
		elsewhere.Audience = "elsewhere"
		x.endings = append(x.endings, plus(line(trusted), "delete", "true"), line(&elsewhere),
			line(testkit.NewIssuer(trusted.Iss).Record()), line(x.issuer.Record(iam.Target{Kind: iam.DomainTarget, ID: "globex"})))
	case "operator":
		root = parse[token.Reply](x.ops.ok(post, api.MintPath, sub(x.user)).body).AccessToken
	case "client":
		root = x.heat.obtain(clientCredentials).AccessToken
		caller.UserID = "ada"
		x.endings = append(x.endings, line(caller), plus(line(caller), "delete", "true"))
	case "service grant":
		root = x.heat.obtain(redemptionOf(grant.ID)).AccessToken
		caller.Disabled, grant.Grantee = true, novaID
		x.endings = append(x.endings, line(caller), line(grant), plus(line(grant), "delete", "true"))
	}
	x.endings = append(x.endings, line(&iam.Revocation{UserID: x.user, IssuedBefore: iam.InstantOf(time.Now())}))
	x.links = []*link{{jwt: root}}
}

// grow tries one exchange. A token that it gives must be allowed just that part
// of its parent's operations which was asked for.
func (x *exchanges) grow(t *rapid.T) {
	parent := x.links[len(x.links)-1-rapid.IntRange(0, len(x.links)-1).Draw(t, "parent")]
	asked := drawNarrowing(t)
	form := exchangeOf(parent.jwt, "restrictions", string(testkit.JSON(asked)), "expires_in", rapid.SampledFrom([]string{"", "400", "5000"}).Draw(t, "life"))
	maps.Copy(form, url.Values{"audience": asked.Services})
	r := x.askers[rapid.IntRange(0, len(x.askers)-1).Draw(t, "asker")].postForm(publish.TokenPath, form)
	if r.status != http.StatusOK {
		narrowed := strings.Contains(segment(parent.jwt, 1), "restrictions") || !strings.Contains(segment(parent.jwt, 1), `"corbel"]`)
		if code := parse[token.Error](r.body).Code; code != token.InvalidTarget && code != token.InvalidScope || !narrowed {
			t.Fatalf("%+v of %s: %d %s", asked, segment(parent.jwt, 1), r.status, r.body)
		}
		return
	}
	child := &link{parse[token.Reply](r.body).AccessToken, parent}
	x.links = append(x.links, child)
	if claimsIn(child.jwt).Exp > claimsIn(parent.jwt).Exp {
		t.Fatalf("%s outlives %s", segment(child.jwt, 1), segment(parent.jwt, 1))
	}
	want := x.heat.powersOf(parent.jwt)
	got := x.heat.powersOf(child.jwt)
	maps.DeleteFunc(want, func(p power, _ bool) bool { return p.role != "" || !asked.admits(p.target, p.operation) })
	maps.DeleteFunc(got, func(p power, _ bool) bool { return p.role != "" })
	if !maps.Equal(got, want) {
		t.Fatalf("%+v of %s gives %v, want %v", asked, segment(parent.jwt, 1), got, want)
	}
}

// compare holds each token to its parent, and each node to the first. It returns what each token may do.
func (x *exchanges) compare(t *rapid.T) map[*link]powers {
	all := make(map[*link]powers)
	for _, l := range x.links {
		all[l] = x.nodes[0].powersOf(l.jwt)
		for p := range all[l] {
			if l.parent != nil && !all[l.parent][p] {
				t.Fatalf("%s has %v, which %s lacks", segment(l.jwt, 1), p, segment(l.parent.jwt, 1))
			}
		}
		for _, node := range x.nodes[1:] {
			if got := node.powersOf(l.jwt); !maps.Equal(got, all[l]) {
				t.Fatalf("%s gives %s %v, and the first node %v", node.base, segment(l.jwt, 1), got, all[l])
			}
		}
	}
	return all
}

// cut ends a link, in one of the ways that there are.
func (x *exchanges) cut(t *rapid.T, l *link) {
	claims, endings := claimsIn(l.jwt), []string{""}
	if claims.JTI != "" {
		endings = append(endings, line(&iam.Revocation{JTI: claims.JTI, ExpiresAt: iam.InstantOf(time.Unix(claims.Exp, 0))}))
	}
	if l.parent == nil {
		endings = append(endings, x.endings...)
	}
	if ending := endings[rapid.IntRange(0, len(endings)-1).Draw(t, "ending")]; ending == "" {
		x.settle(x.askers[0].revokeToken(l.jwt))
	} else {
		x.write(ending)
	}
}

func TestNoExchangeWidensAndEveryLinkEndsThoseBelow(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	nova, second := s.issue("/service/nova"), s.addVoter("second")
	x := &exchanges{
		ops: s.as("/corbel/operator/ops"), heat: s.as("/service/heat"), issuer: issuer, askers: []*client{s.outside(), second.with(nova)},
		nodes: []*client{s.with(nova), s.addReplica("indexed").with(nova), s.addReplica("plain", "--no-index").with(nova)},
	}
	rapid.Check(t, func(t *rapid.T) {
		x.plant(t)
		for range 12 {
			x.grow(t)
		}
		// A project that leaves a parent's restriction must leave the child's too.
		x.write(staging("billing"))
		before, ended := x.compare(t), make(map[*link]bool)
		for _, cut := range []*link{x.links[len(x.links)-1-rapid.IntRange(0, len(x.links)-1).Draw(t, "cut")], x.links[0]} {
			if !ended[cut] {
				x.cut(t, cut)
			}
			for l, got := range x.compare(t) {
				if ended[l] = ended[l] || l.under(cut); ended[l] && len(got) > 0 || !ended[l] && !maps.Equal(got, before[l]) {
					t.Fatalf("after the end of %s, %s has %v", segment(cut.jwt, 1), segment(l.jwt, 1), got)
				}
				if ended[l] {
					x.askers[1].withheld(token.InvalidGrant, exchangeOf(l.jwt))
				}
			}
		}
	})
}

func TestAChildLosesAProjectThatItsParentLoses(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	public, nova := s.outside(), s.as("/service/nova")
	parent := public.exchange(issuer.Token(sub("ada")), "restrictions", `{"targets":["project:web"]}`)
	child := public.exchange(parent, "restrictions", `{"targets":["project:web-staging"]}`)
	nova.expect("allowed", child, "project:web-staging", list)
	s.apply(staging("billing"))
	nova.expect("restricted", child, "project:web-staging", list)
}
