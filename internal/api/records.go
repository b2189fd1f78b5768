package api

import (
	"encoding/json/v2"
	"fmt"
	"net/url"

	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// collection is the routes of one kind of record.
type collection struct {
	kind iam.Kind
	// identity is the identifying fields. Where there is just one, it can stand
	// in the path.
	identity []string
	// filters are the parameters of a listing, the most selective first.
	filters []string
}

var collections = []collection{
	{iam.KindDomain, []string{"id"}, []string{"name"}},
	{iam.KindProject, []string{"id"}, []string{"parent_id", "domain_id", "name"}},
	{iam.KindUser, []string{"id"}, []string{"domain_id", "name"}},
	{iam.KindGroup, []string{"id"}, []string{"domain_id", "name"}},
	{iam.KindMembership, []string{"user_id", "group_id"}, []string{"user_id", "group_id"}},
	{iam.KindOperation, []string{"name"}, nil},
	{iam.KindRole, []string{"id"}, []string{"domain_id", "name"}},
	{iam.KindGrant, []string{"actor", "role_id", "permission", "target"}, []string{"actor", "target", "role_id"}},
	{iam.KindServiceGrant, []string{"id"}, []string{"user_id", "project_id"}},
	{iam.KindRevocation, []string{"jti", "user_id"}, nil},
	{iam.KindIssuer, []string{"iss"}, nil},
	{iam.KindCaller, []string{"spiffe_id"}, nil},
	{iam.KindService, []string{"id"}, []string{"name"}},
	{iam.KindEndpoint, []string{"id"}, []string{"service_id"}},
	{iam.KindRetiredWorkspace, []string{"id"}, nil},
	{iam.KindTenure, []string{"workspace_id", "user_id"}, []string{"workspace_id"}},
	{iam.KindAPIKey, []string{"id"}, []string{"user_id", "workspace_id"}},
	{iam.KindInvite, []string{"id"}, []string{"workspace_id"}},
	{iam.KindStore, []string{"id"}, nil},
	{iam.KindRoute, []string{"domain_id"}, nil},
	{iam.KindMirror, []string{"id"}, nil},
}

// CollectionPath is the route of a kind's records.
func CollectionPath(kind iam.Kind) string { return "/v4/" + string(kind) + "s" }

func (col collection) register(add func(string, func(*call) error)) {
	path := CollectionPath(col.kind)
	add("GET "+path, col.list)
	add("PUT "+path, col.put)
	add("DELETE "+path, col.delete)
	if len(col.identity) == 1 {
		add("GET "+path+"/{id}", col.get)
		add("DELETE "+path+"/{id}", col.delete)
	}
}

// identify returns the record that the path or the query names.
func (col collection) identify(c *call) (iam.Record, error) {
	fields, query := make(map[string]string), c.R.URL.Query()
	for _, name := range col.identity {
		if query.Has(name) {
			fields[name] = query.Get(name)
		}
	}
	if id := c.R.PathValue("id"); id != "" {
		fields[col.identity[0]] = id
	}
	encoded, err := json.Marshal(fields)
	if err != nil {
		return nil, problem.New(problem.BadRequest, "an id is not UTF-8")
	}
	return col.decode(encoded)
}

func (col collection) decode(data []byte) (iam.Record, error) {
	change, err := iam.DecodeAs(col.kind, data)
	if err != nil {
		return nil, problem.New(problem.BadRequest, err.Error())
	}
	if change.Delete {
		return nil, problem.New(problem.BadRequest, "use DELETE to remove a record")
	}
	return change.Record, nil
}

func (col collection) get(c *call) error {
	identity, err := col.identify(c)
	if err != nil {
		return err
	}
	record, version, err := c.Get(c.R.Context(), c.By, identity)
	if err != nil {
		return err
	}
	c.SetVersion(version)
	return c.Reply(record)
}

func (col collection) put(c *call) error {
	body, err := c.Body()
	if err != nil {
		return err
	}
	record, err := col.decode(body)
	if err != nil {
		return err
	}
	return c.writeOne(iam.Change{Record: record})
}

func (col collection) delete(c *call) error {
	record, err := col.identify(c)
	if err != nil {
		return err
	}
	return c.writeOne(iam.Change{Record: record, Delete: true}, col.identity...)
}

func (c *call) writeOne(change iam.Change, parameters ...string) error {
	dryRun, err := c.dryRun(parameters...)
	if err != nil {
		return err
	}
	c.TakeTime() // one delete can take much with it
	batch := c.NewBatch()
	batch.Add(change)
	return c.write(batch, dryRun)
}

func (col collection) list(c *call) error {
	asked, parameters, err := c.Page(col.filters...)
	if err != nil {
		return err
	}
	query, err := col.parseQuery(parameters)
	if err != nil {
		return problem.New(problem.BadRequest, err.Error())
	}
	query.Page = asked
	page, err := c.List(c.R.Context(), c.By, query)
	if err != nil {
		return err
	}
	c.SetVersion(page.Version)
	return c.ReplyPage(page.Records, page.Next)
}

func (col collection) parseQuery(parameters url.Values) (operator.Query, error) {
	q := operator.Query{Kind: col.kind}
	for _, name := range col.filters {
		if !parameters.Has(name) {
			continue
		}
		value := parameters.Get(name)
		if err := iam.CheckID(value); err != nil {
			return q, fmt.Errorf("%s %w", name, err)
		}
		if name == "name" {
			q.Name = value
			continue
		}
		key, err := referredKey(name, value)
		if err != nil {
			return q, err
		}
		q.RefersTo = append(q.RefersTo, key)
	}
	return q, nil
}

// referredKey returns the key of the record that a filter names.
func referredKey(filter, value string) (string, error) {
	switch filter {
	case "actor":
		actor, err := iam.ParseActor(value)
		return schema.ActorKey(actor), err
	case "target":
		target, err := iam.ParseTarget(value)
		return schema.TargetKey(target), err
	}
	return schema.Key(map[string]iam.Record{
		"domain_id": &iam.Domain{ID: value}, "parent_id": &iam.Project{ID: value}, "project_id": &iam.Project{ID: value},
		"user_id": &iam.User{ID: value}, "group_id": &iam.Group{ID: value}, "role_id": &iam.Role{ID: value},
		"service_id": &iam.Service{ID: value}, "workspace_id": &iam.Domain{ID: value},
	}[filter]), nil
}
