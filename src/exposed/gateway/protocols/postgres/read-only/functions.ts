const anyOf = (text: string) => new RegExp(`^(${text.trim().split(/\s+/).join("|")})$`);

/** Each runs SQL that it is given as text, which no parser here has seen. */
const RUNS_SQL = anyOf(`query_to_xml\\w* ts_stat ts_rewrite crosstab\\d? connectby xpath_table dblink\\w*
  pg_background_\\w+`);

/** PostgreSQL's own, and those of the extensions that come with it, that act even in a read-only transaction. */
const ACTS = anyOf(`lo_(creat|create|import|export|unlink|put|from_bytea|truncate(64)?) lowrite nextval setval
  pg_nextoid pg_notify pg_(try_)?advisory_(xact_)?lock(_shared)? pg_(cancel|terminate)_backend pg_reload_conf
  pg_rotate_logfile\\w* pg_logfile_rotate pg_log_\\w+ pg_promote pg_switch_wal pg_wal_replay_(pause|resume)
  pg_(start|stop)_backup pg_backup_(start|stop) pg_(create|copy|drop|sync|clear|restore)_\\w+ pg_replication_slot_advance
  pg_replication_origin_(create|drop|advance|(session|xact)_(setup|reset)) pg_logical_(emit_message|slot_get_\\w+)
  pg_stat\\w*_reset\\w* pg_import_system_collations pg_stop_making_pinned_objects pg_extension_config_dump
  binary_upgrade_\\w+ brin_(de)?summarize_\\w+ gin_clean_pending_list pg_file_(write|rename|unlink|sync)
  heap_force_(kill|freeze) pg_truncate_visibility_map pg_prewarm autoprewarm_\\w+ pg_buffercache_evict\\w*`);

/** In any schema, as an extension can be put in any. */
export function objectionToFunction(name: string): string | undefined {
  if (RUNS_SQL.test(name)) return `${name} runs SQL that cannot be checked`;
  return ACTS.test(name) ? `${name} does more than read` : undefined;
}
