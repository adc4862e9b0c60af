-- One row for each observation that has several versions: the newest. An export holds only the columns
-- that were picked, so where there is one, each column comes from the newest version that states it.
with stated as (
    select
        observation_id,
        max(updated_at) as updated_at,
        newest_stated(observer, is_full, rank) as observer,
        newest_stated(created_at, is_full, rank) as created_at,
        newest_stated(observed_on, is_full, rank) as observed_on,
        newest_stated(is_captive, is_full, rank) as is_captive,
        newest_stated(quality_grade, is_full, rank) as quality_grade,
        newest_stated(licence, is_full, rank) as licence,
        newest_stated(taxon_id, is_full, rank) as taxon_id,
        arg_min(country_code, rank) as country_code,
        -- An exact point must not outlive the record's obscuring, even if the export lacks the new point or a time.
        arg_min_null(
            struct_pack(latitude, longitude, coordinate_uncertainty_m), if(is_obscured and updated_at is null, 0, rank)
        ) filter (where is_full or latitude is not null or is_obscured) as point,
        arg_min(is_obscured, if(is_obscured and updated_at is null, 0, rank)) as is_obscured
    from (select *, identifications is not null as is_full from ranked_versions)
    group by observation_id
)

select * from newest_full anti join stated using (observation_id)
union all by name
select
    stated.* exclude (point),
    point.*,
    newest_full.place_ids,
    newest_full.community_taxon_id,
    newest_full.is_community_computed,
    newest_full.photos,
    newest_full.identifications
from stated
left join newest_full using (observation_id)
