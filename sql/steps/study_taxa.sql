-- For each study, the taxa that lie in one of its states, and those above one, which are labelled `coarser`.
with states as (
    select study, state, lifted_taxa.renamed_id as taxon_id, lifted_taxa.taxon_id as named_id
    from study_states
    join taxon_names on key = lower(state)
    join lifted_taxa on lifted_taxa.taxon_id = coalesce(study_states.taxon_id, taxon_names.taxon_id)
),

-- Records imported under the state's name belong to it, though a pull may have resolved the name differently.
state_ids as (
    select study, state, unnest([taxon_id, named_id, stand_in_id(state)]) as taxon_id from states
),

lineages as (
    select taxon_id, unnest(lineage) as ancestor_id from taxonomy
),

inside as (
    select study, lineages.taxon_id, min(state) as label
    from lineages
    join state_ids on state_ids.taxon_id = ancestor_id
    group by all
),

above as (
    select distinct study, ancestor_id as taxon_id from lineages join states using (taxon_id)
)

select study, taxon_id, label, true as is_inside from inside
union all
select study, taxon_id, 'coarser', false from above anti join inside using (study, taxon_id)
