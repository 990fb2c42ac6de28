package trtconfig

import (
	"cmp"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v4"

	"plateau/internal/spec"
	"plateau/internal/suggest"
	"plateau/internal/yamlfile"
)

type aggregatedFile struct {
	Metadata metadata `yaml:"metadata"`
	Hardware struct {
		GPUsPerNode int `yaml:"gpus_per_node"`
	} `yaml:"hardware"`
	Servers []*yaml.Node `yaml:"server_configs"`
}

type client struct {
	clientKind   `yaml:",inline"`
	Name         string   `yaml:"name"`
	Concurrency  int      `yaml:"concurrency"`
	Iterations   int      `yaml:"iterations"`
	ISL          int      `yaml:"isl"`
	OSL          int      `yaml:"osl"`
	Ratio        float64  `yaml:"random_range_ratio"`
	Backend      string   `yaml:"backend"`
	ChatTemplate bool     `yaml:"use_chat_template"`
	Accuracy     accuracy `yaml:"accuracy_config"`
	// RemoteCode is honoured by having none to run.
	RemoteCode bool `yaml:"trust_remote_code"`
}

func (c *client) SetDefaults() {
	*c = client{Streaming: true, Concurrency: 1, Iterations: 1, ISL: defaultLength, OSL: defaultLength}
}

func (t *translator) aggregated(c *Case) (specs []*yaml.Node) {
	var file aggregatedFile
	t.Decode(t.Root, "", &file)
	if c = cmp.Or(c, &Case{Stem: Stem(t.path)}); c.Mode != "" || c.Disaggregated {
		t.FaultAt(t.Root, "this is an aggregated config, and the case needs a disaggregated one: its ids are aggr-%s[-SERVER]", c.Stem)
		return nil
	}
	if len(file.Servers) == 0 {
		t.Fault(&file.Servers, "at least one server is needed")
	}
	var names []string
	for i, node := range file.Servers {
		if node == nil {
			continue
		}
		server := t.readEntry(node, fmt.Sprintf("%s[%d]", aggregatedKey, i))
		model := &server.ModelName
		if *model == "" {
			model = &file.Metadata.ModelName
		}
		name := cmp.Or(server.Name, defaultName(*model, server.options))
		if names = append(names, name); len(c.Servers) > 0 && !slices.Contains(c.Servers, name) {
			continue
		}
		site := yamlfile.Map("gpus_per_node", given(t, &file.Hardware.GPUsPerNode), "segment", true)
		workers := yamlfile.With(nil, yamlfile.Placed(t.worker(server, true, "env", t.environment(&server.Env)), node), spec.Server)
		var tasks []*yaml.Node
		for i := range server.Clients {
			tasks = append(tasks, t.accuracy(&server.Clients[i].Accuracy)...)
		}
		specs = append(specs, t.finish(node, c.id(name), t.namedModel(model, &file.Metadata), site, workers, t.clients(server), "accuracy", listed(tasks)))
	}
	for _, name := range c.Servers {
		if !slices.Contains(names, name) {
			t.Fault(&file.Servers, "there is no server %q; %s", name, suggest.Hint(name, names))
		}
	}
	return specs
}

func (t *translator) clients(server *entry) (loads []*yaml.Node) {
	if len(server.Clients) == 0 {
		t.Fault(&server.Clients, "at least one client is needed")
	}
	for i := range server.Clients {
		c := &server.Clients[i]
		spec.OneOf(t, &c.Backend, "openai", "openai-chat")
		spec.Within(t, &c.Iterations, 1, spec.MaxConcurrency)
		l := &load{
			clientKind: &c.clientKind, mode: spec.EndToEnd, isl: &c.ISL, osl: &c.OSL, ratio: &c.Ratio,
			concurrency: t.From(&c.Concurrency, c.Concurrency), rounds: t.From(&c.Iterations, max(c.Iterations, 1)),
			chat: c.Backend == "openai-chat", template: c.ChatTemplate,
		}
		if l.name = cmp.Or(c.Name, l.label(c.Concurrency, c.Iterations)); c.SemiAnalysis {
			l.warmup = 1
		}
		loads = append(loads, yamlfile.Placed(t.load(l), t.NodeOf(c)))
	}
	return loads
}

// defaultName is the one that upstream gives a server that has none, from its recorded defaults.
func defaultName(model string, options *yaml.Node) string {
	option := func(usual string, keys ...string) string {
		if node := yamlfile.Lookup(options, keys...); !yamlfile.IsNull(node) {
			return node.Value
		}
		return usual
	}
	name := fmt.Sprintf("%s_tp%s_ep%s_pp%s_cp%s_bs%s_attn%s_moe%s", model,
		option("1", "tensor_parallel_size"), option("1", "moe_expert_parallel_size"), option("1", "pipeline_parallel_size"),
		option("1", "context_parallel_size"), option("512", "max_batch_size"), option("TRTLLM", "attn_backend"), option("", "moe_config", "backend"))
	if transfer := option("", "cache_transceiver_config", "backend"); transfer != "" {
		name += "_spec" + transfer
	}
	return name
}
