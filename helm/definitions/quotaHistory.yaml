group: cosched.io
scope: Cluster
names: {kind: QuotaHistory, plural: quotahistories, singular: quotahistory, categories: [cosched]}
versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: What each quota has borrowed in the past. The agent writes the one that is named default.
        type: object
        properties:
          spec:
            type: object
            properties:
              version: {description: The version of this format., type: integer}
              quotas:
                description: >-
                  By the path of each quota, the decayed average of the fraction of the cluster that it has
                  borrowed, the Unix time at which that was worked out, and the fraction that it has borrowed since.
                type: object
                additionalProperties: {type: array, items: {type: number}}
              jobs:
                description: >-
                  By the path of each quota, the work of its usual job in seconds of the whole cluster, the
                  decayed sum of the work on which that rests, and the Unix time at which its last job ended.
                type: object
                additionalProperties: {type: array, items: {type: number}}
