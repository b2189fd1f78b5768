package e2e

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-ldap/ldap/v3"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
	"github.com/corbel-iam/corbel/internal/testkit/postgres"
)

// Only a search by pages gets past this size limit.
const slapdConf = `include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/inetorgperson.schema
modulepath /usr/lib/ldap
moduleload back_mdb
TLSCertificateFile %s/cert.pem
TLSCertificateKeyFile %[1]s/key.pem
sizelimit size.soft=500 size.hard=500 size.prtotal=unlimited
database mdb
directory %[1]s
dbnosync
suffix dc=test
rootdn cn=root,dc=test
rootpw root
access to * by users read by anonymous auth
`

func mapped(kind, local string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte("north"+kind+local)))
}

// The records of a directory, and of the domain whose users it holds, up to the end of their last object.
const (
	corp       = `{"kind":"store","id":"corp","ldap":{"user_tree_dn":"ou=people,dc=test","group_tree_dn":"ou=groups,dc=test","user_enabled_attribute":"employeeType"`
	northRoute = `{"kind":"domain","id":"north"}{"kind":"route","domain_id":"north","identity":"corp"`
)

func personDN(name string) string { return "cn=" + name + ",ou=people,dc=test" }

// startDirectory returns a running slapd with some people and one group, the --store-url of a reader of it, and a connection that may write.
func startDirectory(t *testing.T, people []string, group string, members ...string) (*process, string, *ldap.Conn) {
	need(t, "slapd")
	dir, address := t.TempDir(), fmt.Sprint("127.0.0.1:", testkit.FreePort(t))
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	ca := writeIn(t, dir, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw})))
	writeIn(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testkit.Must(x509.MarshalPKCS8PrivateKey(certified.TLS.Certificates[0].PrivateKey))})))
	var entries strings.Builder
	entries.WriteString("dn: dc=test\nobjectClass: domain\n\ndn: cn=corbel,dc=test\nobjectClass: person\nsn: x\nuserPassword: hunter2\n\n" +
		"dn: ou=people,dc=test\nobjectClass: organizationalUnit\n\ndn: ou=groups,dc=test\nobjectClass: organizationalUnit\n\n" +
		"dn: cn=" + group + ",ou=groups,dc=test\nobjectClass: groupOfNames\n")
	for _, name := range members {
		fmt.Fprintf(&entries, "member: %s\n", personDN(name))
	}
	for _, name := range people {
		fmt.Fprintf(&entries, "\ndn: %s\nobjectClass: inetOrgPerson\nsn: x\n", personDN(name))
	}
	conf := writeIn(t, dir, "slapd.conf", fmt.Sprintf(slapdConf, dir))
	if out, err := exec.CommandContext(t.Context(), "slapadd", "-q", "-f", conf, "-l", writeIn(t, dir, "entries.ldif", entries.String())).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	slapd := spawn(t, "slapd", "-d", "none", "-f", conf, "-h", "ldap://"+address)
	var conn *ldap.Conn
	testkit.Eventually(t, "slapd answers", func() (ok bool) {
		var err error
		conn, err = ldap.DialURL("ldap://"+address, ldap.DialWithDialer(new(net.Dialer)))
		return err == nil
	})
	t.Cleanup(func() { _ = conn.Close() })
	testkit.OK(t, conn.Bind("cn=root,dc=test", "root"))
	return slapd, "corp=ldap://cn=corbel,dc=test:hunter2@" + address + "?ca=" + ca, conn
}

func leaveGroup(t *testing.T, root *ldap.Conn, group, name string) {
	change := ldap.NewModifyRequest("cn="+group+",ou=groups,dc=test", nil)
	change.Delete("member", []string{personDN(name)})
	testkit.OK(t, root.Modify(change))
}

func setEnabled(t *testing.T, root *ldap.Conn, name, value string) {
	change := ldap.NewModifyRequest(personDN(name), nil)
	change.Replace("employeeType", []string{value})
	testkit.OK(t, root.Modify(change))
}

// North's people are in the directory and its grants in Raft. The rest of the cloud is in Keystone.
func TestConformanceOnADirectoryWithRaftGrants(t *testing.T) {
	t.Parallel()
	_, url, root := startDirectory(t, strings.Fields("ann bo cy fed lapsed loop off idle exempt"), "crew", "bo", "cy", "fed")
	setEnabled(t, root, "off", "FALSE")
	setEnabled(t, root, "idle", "FALSE")
	database := postgres.Start(t).URL("postgres")
	postgres.Exec(t, database, smallCloud()+`DELETE FROM "user" WHERE id <> 'walled'; DELETE FROM "group";
		DELETE FROM user_group_membership; DELETE FROM expiring_user_group_membership`)
	s := serve(t, "--keystone-database", database, "--store-url", url, "--store-timeout", "1m")
	s.apply(ownRecords, allOfKeystone, corp+`,"unmapped_ids":true}}`, northRoute+`,"assignments":"raft"}`,
		`{"kind":"role","id":"yang","name":"yang","implies":["reader"]}`, `{"kind":"role","id":"yin","name":"yin","implies":["yang"]}`)
	_, stderr, _ := corbel(t, `{"kind":"domain","id":"west"}{"kind":"route","domain_id":"west","identity":"corp"}`, "apply", "--data", s.dir, "-")
	contains(t, stderr, "would both have unmapped_ids")
	grants := func(lines ...string) (records []string) {
		for _, text := range lines {
			f := strings.Fields(text)
			records = append(records, fmt.Sprintf(`{"kind":"grant","actor":%q,"reach":%q,"target":"project:%s","role_id":%q}`, f[0], f[1], f[2], f[3]))
		}
		return records
	}
	s.apply(grants("user:ann self top member", "user:ann below top reader", "user:ann self unset member", "group:crew subtree mid member", "user:loop self top yin",
		"user:off self top member", "user:walled self top member", "user:idle self top reader", "user:exempt self top reader")...)
	conform(&asker{client: s.as("/service/nova"), issuer: s.trust()}, func(sql string) {
		postgres.Exec(t, database, sql)
		leaveGroup(t, root, "crew", "cy")
		leaveGroup(t, root, "crew", "fed")
		setEnabled(t, root, "off", "TRUE")
		setEnabled(t, root, "exempt", "FALSE")
		s.apply(append(grants("group:crew self mid member", "user:off self mid member"), `{"kind":"role","id":"yin","name":"yin"}`,
			`{"kind":"grant","actor":"user:off","target":"project:top","role_id":"member","delete":true}`)...)
	})
}

func TestADirectorysUsers(t *testing.T) {
	t.Parallel()
	people := []string{"*)(x", "*"}
	for i := range 600 {
		people = append(people, fmt.Sprint("u", i))
	}
	slapd, url, root := startDirectory(t, people, "ops", "u599", "*)(x")
	db := smallCloudDB(t)
	s, issuer := db.voter("--store-url", url)
	a := &asker{client: s.as("/service/nova"), issuer: issuer}
	s.apply(corp+`}}`, northRoute+`}`)
	last, odd, star, ops := mapped("user", "u599"), mapped("user", "*)(x"), mapped("user", "*"), mapped("group", "ops")
	s.apply(`{"kind":"grant","actor":"group:`+ops+`","role_id":"member","target":"project:home"}`, `{"kind":"grant","actor":"user:`+star+`","role_id":"reader","target":"project:home"}`)
	a.version = s.apply(`{"kind":"grant","actor":"group:` + ops + `","role_id":"reader","target":"project:top","reach":"below"}`)
	a.has(last + " project:home member reader\n" + odd + " project:home member reader\n" + star + " project:home reader\n" +
		mapped("user", "u1") + " project:home\n" + mapped("user", "U599") + " project:home\n" + last + " project:leaf reader\n" + last + " project:top\n" +
		"ann project:top\ncy domain:south member reader")
	if got := a.settled(a.body(last, "project:home")).Unbounded; !slices.Equal(got, []string{"identity"}) {
		t.Errorf("unbounded is %q", got)
	}
	contains(t, s.run("", "doctor"), "ok       the store corp answers")

	// A user with more than a page of groups is asked about by several requests at once.
	for i := range 510 {
		group := ldap.NewAddRequest(fmt.Sprintf("cn=g%d,ou=groups,dc=test", i), nil)
		group.Attribute("objectClass", []string{"groupOfNames"})
		group.Attribute("member", []string{personDN("u599")})
		testkit.OK(t, root.Add(group))
	}
	var asking sync.WaitGroup
	for range 12 {
		asking.Go(func() {
			if r, err := a.try(post, check.CheckPath, a.body(last, "project:home")); err != nil || !strings.Contains(r.body, `"member"`) {
				t.Errorf("got %s, %v", r.body, err)
			}
		})
	}
	asking.Wait()

	leaveGroup(t, root, "ops", "u599")
	setEnabled(t, root, "*", "FALSE")
	a.has(last + " project:home\n" + star + " project:home\n" + odd + " project:home member reader")

	slapd.kill()
	a.refused(post, check.CheckPath, a.body(odd, "project:home"), 503, problem.Unavailable)
	a.has("native project:home reader\ncy domain:south member reader")
	if strings.Contains(s.output.String(), "hunter2") {
		t.Error("a password was printed")
	}
}

func TestConformanceOnOpenFGA(t *testing.T) {
	t.Parallel()
	need(t, "openfga")
	address, database := fmt.Sprint("127.0.0.1:", testkit.FreePort(t)), postgres.Start(t).URL("postgres")
	running := spawn(t, "openfga", "run", "--http-addr", address, "--grpc-addr", fmt.Sprint("127.0.0.1:", testkit.FreePort(t)),
		"--playground-enabled=false", "--metrics-enabled=false", "--log-level", "none")
	fga := serviceAPI{t, "http://" + address}
	testkit.Eventually(t, "OpenFGA answers", func() bool { r, _ := fga.try("", get, "/stores", ""); return r.status == 200 })
	id := parse[made](fga.call(201, "", post, "/stores", `{"name":"corbel"}`).body).ID
	fga.call(201, "", post, "/stores/"+id+"/authorization-models", string(testkit.Must(os.ReadFile("../../deploy/openfga/model.json"))))
	write := func(verb string, lines ...string) {
		for _, text := range lines {
			f := strings.Fields(text)
			fga.call(200, "", post, "/stores/"+id+"/write", fmt.Sprintf(`{%q:{"tuple_keys":[{"user":%q,"relation":"on_%s","object":"grant:%s"}]}}`, verb, f[0], f[1], f[2]))
		}
	}
	for i := range 120 { // more than a page
		write("writes", fmt.Sprintf("user:ann self project/absent-%d/member", i))
	}
	write("writes", "user:ann self project/top/member", "user:ann below project/top/reader", "user:ann self project/unset/member", "user:ann self project/mid/workspace-admin",
		"group:crew self project/mid/member", "group:crew below project/mid/member", "user:loop self project/top/yin", "user:off self project/top/member",
		"user:walled self project/top/member", "user:idle self project/top/reader", "user:exempt self project/top/reader", "user:ghost self project/top/member",
		"user:native self project/top/member", "user:ann self project/home/member", "user:ann self project/far/member")

	// North's assignments are in OpenFGA, and the rest of the cloud in Keystone.
	postgres.Exec(t, database, smallCloud())
	s := serve(t, "--keystone-database", database, "--store-url", "fga="+fga.base, "--store-timeout", "1m")
	s.apply(ownRecords, allOfKeystone, `{"kind":"store","id":"fga","openfga":{"store_id":"`+id+`","higher_consistency":true}}`,
		`{"kind":"domain","id":"north"}`, `{"kind":"route","domain_id":"north","assignments":"fga"}`,
		`{"kind":"role","id":"yang","name":"yang","implies":["reader"]}`, `{"kind":"role","id":"yin","name":"yin","implies":["yang"]}`)
	a := &asker{client: s.as("/service/nova"), issuer: s.trust()}
	conform(a, func(sql string) {
		postgres.Exec(t, database, sql)
		write("deletes", "group:crew below project/mid/member", "user:off self project/top/member")
		write("writes", "user:off self project/mid/member")
		s.apply(`{"kind":"role","id":"yin","name":"yin"}`)
	})
	answer := a.settled(a.body("bo", "project:mid"))
	if a.version = answer.Version.String(); !strings.Contains(a.version, ",fga:") || answer.Unbounded != nil {
		t.Errorf("got %+v", answer)
	}
	a.has("bo project:mid member reader")
	_, stderr, _ := corbel(t, `{"kind":"grant","actor":"user:bo","role_id":"reader","target":"project:top"}`, "apply", "--data", s.dir, "-")
	contains(t, stderr, `kept in the store "fga"`)

	// A directory cannot give its people the id of one of Keystone's groups or users.
	_, directory, _ := startDirectory(t, []string{"eve", "cy"}, "crew", "eve")
	other := serve(t, "--keystone-database", database, "--store-url", "fga="+fga.base, "--store-url", directory, "--store-timeout", "1m")
	other.apply(ownRecords, allOfKeystone, corp+`,"unmapped_ids":true}}`, `{"kind":"store","id":"fga","openfga":{"store_id":"`+id+`"}}`,
		`{"kind":"domain","id":"west"}{"kind":"route","domain_id":"west","identity":"corp","projects":"raft","assignments":"fga"}{"kind":"project","id":"ranch","domain_id":"west"}`)
	write("writes", "group:crew self project/ranch/member", "user:cy self project/ranch/member", "user:eve self project/ranch/reader")
	(&asker{client: other.as("/service/nova"), issuer: other.trust()}).has("eve project:ranch reader\ncy project:ranch\nbo project:ranch member reader")

	fga.call(204, "", http.MethodDelete, "/stores/"+id, "")
	a.awaitRefusal(a.body("bo", "project:mid"), problem.Unavailable)
	out, _, _ := corbel(t, "", "doctor", "--data", s.dir)
	contains(t, out, "failed   the store fga answers")

	running.kill()
	a.refused(post, check.CheckPath, a.body("bo", "project:mid"), 503, problem.Unavailable)
	a.has("native project:home reader\ncy domain:south member reader")
}
