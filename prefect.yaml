# Written by `idtrail deployments`. See docs/operations.md.
name: idtrail
pull: []
deployments:
- name: nightly
  entrypoint: idtrail.flows.refresh.refresh
  description: Pull, link, score, refit the regions that are due, and publish.
  parameters:
    workspace: '{{ $IDTRAIL_WORKSPACE }}'
  schedules:
  - slug: main
    cron: 30 3 * * *
    timezone: UTC
  work_pool:
    name: idtrail
    job_variables:
      env:
        DO_NOT_TRACK: '1'
        PREFECT_SERVER_ANALYTICS_ENABLED: 'false'
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: 'false'
        PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: 'false'
        PREFECT_LOGGING_EXTRA_LOGGERS: idtrail
- name: reconciliation
  entrypoint: idtrail.flows.refresh.refresh
  description: A refresh that also looks for silent changes.
  parameters:
    workspace: '{{ $IDTRAIL_WORKSPACE }}'
    reconcile: true
  schedules:
  - slug: main
    cron: 30 12 * * 0
    timezone: UTC
  work_pool:
    name: idtrail
    job_variables:
      env:
        DO_NOT_TRACK: '1'
        PREFECT_SERVER_ANALYTICS_ENABLED: 'false'
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: 'false'
        PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: 'false'
        PREFECT_LOGGING_EXTRA_LOGGERS: idtrail
- name: region
  entrypoint: idtrail.flows.refresh.refit
  description: Refit one region, if it is due.
  parameters:
    workspace: '{{ $IDTRAIL_WORKSPACE }}'
  triggers:
  - type: event
    expect:
    - idtrail.refit.requested
    match:
      prefect.resource.id: idtrail.workspace
    parameters:
      study: '{{ event.payload.get(''study'', '''') }}'
      region: '{{ event.payload.get(''region'', '''') }}'
  work_pool:
    name: idtrail
    job_variables:
      env:
        DO_NOT_TRACK: '1'
        PREFECT_SERVER_ANALYTICS_ENABLED: 'false'
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: 'false'
        PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: 'false'
        PREFECT_LOGGING_EXTRA_LOGGERS: idtrail
