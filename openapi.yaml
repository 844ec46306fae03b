openapi: 3.1.0
info:
  title: Fitline
  summary: Upload a table, fit it in the background, predict.
  version: 0.3.0
paths:
  /datasets:
    post:
      tags:
      - datasets
      summary: Upload dataset
      description: Store a table. The answer says how it was read, with each column's type.
      operationId: upload_dataset
      parameters:
      - name: format
        in: query
        required: false
        schema:
          enum:
          - csv
          - json
          - jsonl
          - parquet
          - arrow
          - xlsx
          - xls
          - ods
          type: string
          description: 'Default: known from the bytes.'
          title: Format
        description: 'Default: known from the bytes.'
      - name: charset
        in: query
        required: false
        schema:
          type: string
          maxLength: 40
          description: Such as `windows-1252`. A byte order mark needs none.
          default: utf-8
          title: Charset
        description: Such as `windows-1252`. A byte order mark needs none.
      - name: delimiter
        in: query
        required: false
        schema:
          type: string
          maxLength: 10
          description: One character, or `tab`, `comma`, `semicolon`, `pipe` or `space`.
          title: Delimiter
        description: One character, or `tab`, `comma`, `semicolon`, `pipe` or `space`.
      - name: decimal
        in: query
        required: false
        schema:
          description: The decimal mark.
          $ref: '#/components/schemas/DecimalMark'
        description: The decimal mark.
      - name: header_row
        in: query
        required: false
        schema:
          type: integer
          maximum: 10000
          minimum: 0
          description: The row of column names, from 1; 0 if there is none.
          title: Header Row
          format: int64
        description: The row of column names, from 1; 0 if there is none.
      - name: skip_rows
        in: query
        required: false
        schema:
          type: string
          maxLength: 10000
          description: Rows to leave out, such as `2,40-42,90-`.
          title: Skip Rows
        description: Rows to leave out, such as `2,40-42,90-`.
      - name: check_totals
        in: query
        required: false
        schema:
          type: boolean
          description: Refuse a table with what looks like a totals row.
          default: true
          title: Check Totals
        description: Refuse a table with what looks like a totals row.
      - name: date_format
        in: query
        required: false
        schema:
          type: string
          maxLength: 100
          description: '`dmy`, `mdy`, `ymd`, `serial`, `unix`, `unix_ms`, or a pattern such as `%d/%m/%Y`.'
          title: Date Format
        description: '`dmy`, `mdy`, `ymd`, `serial`, `unix`, `unix_ms`, or a pattern such as `%d/%m/%Y`.'
      - name: first_year
        in: query
        required: false
        schema:
          type: integer
          maximum: 9900
          minimum: 1000
          description: The first of the hundred years that two digits stand for.
          title: First Year
          format: int64
        description: The first of the hundred years that two digits stand for.
      - name: time_format
        in: query
        required: false
        schema:
          enum:
          - h:mm
          - m:ss
          type: string
          description: How to read a time in two parts, as `18:30`.
          title: Time Format
        description: How to read a time in two parts, as `18:30`.
      - name: timezone
        in: query
        required: false
        schema:
          type: string
          maxLength: 100
          description: 'Such as `Europe/Berlin`: the zone of times without an offset, and the clock that calendars
            follow. `local` takes each time as its own clock showed it. Default: by the offsets, or else UTC.'
          title: Timezone
        description: 'Such as `Europe/Berlin`: the zone of times without an offset, and the clock that calendars
          follow. `local` takes each time as its own clock showed it. Default: by the offsets, or else UTC.'
      - name: missing_values
        in: query
        required: false
        schema:
          type: array
          items:
            type: string
          maxItems: 100
          description: Spellings of a missing value, in place of the usual ones. An empty cell always is one.
          title: Missing Values
        description: Spellings of a missing value, in place of the usual ones. An empty cell always is one.
      - name: types
        in: query
        required: false
        schema:
          type: array
          items:
            type: string
          description: Column types, such as `zip:category,day:datetime`.
          title: Types
        description: Column types, such as `zip:category,day:datetime`.
      - name: sheet
        in: query
        required: false
        schema:
          type: string
          maxLength: 100
          description: A workbook's sheet, by name or by number from 1.
          title: Sheet
        description: A workbook's sheet, by name or by number from 1.
      - name: name
        in: query
        required: false
        schema:
          type: string
          description: 'Up to 200 characters, with no slash. Default: the file''s name, or else the id.'
          examples:
          - prices
          title: Name
        description: 'Up to 200 characters, with no slash. Default: the file''s name, or else the id.'
        example: prices
      - name: Idempotency-Key
        in: header
        required: false
        schema:
          type: string
          maxLength: 255
          description: For a day, a repeat of the request with this key gets what the first one made.
          title: Idempotency-Key
        description: For a day, a repeat of the request with this key gets what the first one made.
      responses:
        '201':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Dataset'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      requestBody:
        required: true
        description: One table as CSV, TSV, text aligned with spaces, JSON, JSON Lines, Parquet, Arrow IPC, xlsx,
          xls or ods; plain, or in gzip, zstd or zip. The format is known from the bytes, whatever the content type.
          It may also come as the field `file` of a multipart form.
        content:
          application/octet-stream:
            schema:
              type: string
              format: binary
      x-scope: admin
      security:
      - key: []
    get:
      tags:
      - datasets
      summary: List datasets
      description: Newest first.
      operationId: list_datasets
      parameters:
      - name: name
        in: query
        required: false
        schema:
          type: string
          description: Only the uploads of this name.
          title: Name
        description: Only the uploads of this name.
      - name: cursor
        in: query
        required: false
        schema:
          type: string
          maxLength: 1000
          description: The `next_cursor` of the page before.
          title: Cursor
        description: The `next_cursor` of the page before.
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
          description: Most items on the page.
          default: 100
          title: Limit
          format: int64
        description: Most items on the page.
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/DatasetPage'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /datasets/register:
    post:
      tags:
      - datasets
      summary: Register dataset
      description: Make a dataset of Parquet files under a prefix that the operator allows, without copying them.
      operationId: register_dataset
      parameters:
      - name: Idempotency-Key
        in: header
        required: false
        schema:
          type: string
          maxLength: 255
          description: For a day, a repeat of the request with this key gets what the first one made.
          title: Idempotency-Key
        description: For a day, a repeat of the request with this key gets what the first one made.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RegistrationRequest'
      responses:
        '201':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Dataset'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: admin
      security:
      - key: []
  /datasets/{dataset}:
    get:
      tags:
      - datasets
      summary: Get dataset
      description: A dataset's columns, and how it was read. The levels of an identifier need a `rows` key.
      operationId: get_dataset
      parameters:
      - name: dataset
        in: path
        required: true
        schema:
          type: string
          description: An id, or a name for the newest upload of that name.
          examples:
          - prices
          title: Dataset
        description: An id, or a name for the newest upload of that name.
        example: prices
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Dataset'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
    delete:
      tags:
      - datasets
      summary: Delete dataset
      description: Models fitted on it go on predicting. A 409 while a job still needs it.
      operationId: delete_dataset
      parameters:
      - name: dataset
        in: path
        required: true
        schema:
          type: string
          description: An id, or a name for the newest upload of that name.
          examples:
          - prices
          title: Dataset
        description: An id, or a name for the newest upload of that name.
        example: prices
      responses:
        '204':
          description: Successful Response
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: admin
      security:
      - key: []
  /datasets/{dataset}/rows:
    get:
      tags:
      - datasets
      summary: Get first rows
      description: The first rows, as they were read.
      operationId: get_first_rows
      parameters:
      - name: dataset
        in: path
        required: true
        schema:
          type: string
          description: An id, or a name for the newest upload of that name.
          examples:
          - prices
          title: Dataset
        description: An id, or a name for the newest upload of that name.
        example: prices
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          maximum: 100
          minimum: 1
          default: 10
          title: Limit
          format: int64
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FirstRows'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: rows
      security:
      - key: []
  /datasets/{dataset}/features:
    get:
      tags:
      - datasets
      summary: Get default features
      description: The features that a fit with these fields and no `features` would use.
      operationId: get_default_features
      parameters:
      - name: dataset
        in: path
        required: true
        schema:
          type: string
          description: An id, or a name for the newest upload of that name.
          examples:
          - prices
          title: Dataset
        description: An id, or a name for the newest upload of that name.
        example: prices
      - name: target
        in: query
        required: true
        schema:
          type: string
          examples:
          - price
          title: Target
        example: price
      - name: exclude
        in: query
        required: false
        schema:
          type: array
          items:
            type: string
          description: Also any column with another role, such as the weights.
          default: []
          title: Exclude
        description: Also any column with another role, such as the weights.
      - name: categorical
        in: query
        required: false
        schema:
          type: array
          items:
            type: string
          default: []
          title: Categorical
      - name: missing
        in: query
        required: false
        schema:
          default: drop
          $ref: '#/components/schemas/MissingPolicy'
      - name: where
        in: query
        required: false
        schema:
          type: string
          title: Where
      - name: solver
        in: query
        required: false
        schema:
          default: auto
          $ref: '#/components/schemas/Solver'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ChosenFeatures'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /models:
    post:
      tags:
      - models
      summary: Fit model
      description: Queue a fit of the next version of `name`. If it fails within `wait`, its problem is the answer.
      operationId: fit_model
      parameters:
      - name: wait
        in: query
        required: false
        schema:
          type: number
          maximum: 3600
          minimum: 0
          description: Seconds to wait for the job to end before answering.
          default: 0
          title: Wait
          format: double
        description: Seconds to wait for the job to end before answering.
      - name: Idempotency-Key
        in: header
        required: false
        schema:
          type: string
          maxLength: 255
          description: For a day, a repeat of the request with this key gets what the first one made.
          title: Idempotency-Key
        description: For a day, a repeat of the request with this key gets what the first one made.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/FitRequest'
      responses:
        '202':
          description: The job is queued or running; follow `Location`.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        '201':
          description: The job succeeded within `wait`.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: admin
      security:
      - key: []
    get:
      tags:
      - models
      summary: List models
      description: In order of name.
      operationId: list_models
      parameters:
      - name: cursor
        in: query
        required: false
        schema:
          type: string
          maxLength: 1000
          description: The `next_cursor` of the page before.
          title: Cursor
        description: The `next_cursor` of the page before.
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
          description: Most items on the page.
          default: 100
          title: Limit
          format: int64
        description: Most items on the page.
      - name: search
        in: query
        required: false
        schema:
          type: string
          maxLength: 100
          description: Text that the name contains, in either case.
          title: Search
        description: Text that the name contains, in either case.
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelPage'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /models/{model}/refit:
    post:
      tags:
      - models
      summary: Refit model
      description: Queue a version's request again, on newer data. Its features stay the same, so its callers keep
        working.
      operationId: refit_model
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: promote
        in: query
        required: false
        schema:
          enum:
          - 'true'
          - 'false'
          - if_better
          type: string
          description: As in the body.
          title: Promote
        description: As in the body.
      - name: wait
        in: query
        required: false
        schema:
          type: number
          maximum: 3600
          minimum: 0
          description: Seconds to wait for the job to end before answering.
          default: 0
          title: Wait
          format: double
        description: Seconds to wait for the job to end before answering.
      - name: Idempotency-Key
        in: header
        required: false
        schema:
          type: string
          maxLength: 255
          description: For a day, a repeat of the request with this key gets what the first one made.
          title: Idempotency-Key
        description: For a day, a repeat of the request with this key gets what the first one made.
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RefitRequest'
              title: Body
      responses:
        '202':
          description: The job is queued or running; follow `Location`.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        '201':
          description: The job succeeded within `wait`.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: admin
      security:
      - key: []
  /models/import:
    post:
      tags:
      - models
      summary: Import model
      description: Make the next version of `name` from coefficients or from a `json` export.
      operationId: import_model
      parameters:
      - name: Idempotency-Key
        in: header
        required: false
        schema:
          type: string
          maxLength: 255
          description: For a day, a repeat of the request with this key gets what the first one made.
          title: Idempotency-Key
        description: For a day, a repeat of the request with this key gets what the first one made.
      responses:
        '201':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelVersion'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ImportRequest'
      x-scope: admin
      security:
      - key: []
  /models/{model}/observations:
    post:
      tags:
      - models
      summary: Add observations
      description: Queue an update from new rows alone. The alias that `model` names moves to the new version.
      operationId: add_observations
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: format
        in: query
        required: false
        schema:
          enum:
          - csv
          - json
          - jsonl
          - parquet
          - arrow
          - xlsx
          - xls
          - ods
          type: string
          description: 'Default: known from the bytes.'
          title: Format
        description: 'Default: known from the bytes.'
      - name: charset
        in: query
        required: false
        schema:
          type: string
          maxLength: 40
          description: Such as `windows-1252`. A byte order mark needs none.
          default: utf-8
          title: Charset
        description: Such as `windows-1252`. A byte order mark needs none.
      - name: delimiter
        in: query
        required: false
        schema:
          type: string
          maxLength: 10
          description: One character, or `tab`, `comma`, `semicolon`, `pipe` or `space`.
          title: Delimiter
        description: One character, or `tab`, `comma`, `semicolon`, `pipe` or `space`.
      - name: decimal
        in: query
        required: false
        schema:
          description: The decimal mark.
          $ref: '#/components/schemas/DecimalMark'
        description: The decimal mark.
      - name: header_row
        in: query
        required: false
        schema:
          type: integer
          maximum: 10000
          minimum: 0
          description: The row of column names, from 1; 0 if there is none.
          title: Header Row
          format: int64
        description: The row of column names, from 1; 0 if there is none.
      - name: skip_rows
        in: query
        required: false
        schema:
          type: string
          maxLength: 10000
          description: Rows to leave out, such as `2,40-42,90-`.
          title: Skip Rows
        description: Rows to leave out, such as `2,40-42,90-`.
      - name: check_totals
        in: query
        required: false
        schema:
          type: boolean
          description: Refuse a table with what looks like a totals row.
          default: true
          title: Check Totals
        description: Refuse a table with what looks like a totals row.
      - name: date_format
        in: query
        required: false
        schema:
          type: string
          maxLength: 100
          description: '`dmy`, `mdy`, `ymd`, `serial`, `unix`, `unix_ms`, or a pattern such as `%d/%m/%Y`.'
          title: Date Format
        description: '`dmy`, `mdy`, `ymd`, `serial`, `unix`, `unix_ms`, or a pattern such as `%d/%m/%Y`.'
      - name: first_year
        in: query
        required: false
        schema:
          type: integer
          maximum: 9900
          minimum: 1000
          description: The first of the hundred years that two digits stand for.
          title: First Year
          format: int64
        description: The first of the hundred years that two digits stand for.
      - name: time_format
        in: query
        required: false
        schema:
          enum:
          - h:mm
          - m:ss
          type: string
          description: How to read a time in two parts, as `18:30`.
          title: Time Format
        description: How to read a time in two parts, as `18:30`.
      - name: timezone
        in: query
        required: false
        schema:
          type: string
          maxLength: 100
          description: 'Such as `Europe/Berlin`: the zone of times without an offset, and the clock that calendars
            follow. `local` takes each time as its own clock showed it. Default: by the offsets, or else UTC.'
          title: Timezone
        description: 'Such as `Europe/Berlin`: the zone of times without an offset, and the clock that calendars
          follow. `local` takes each time as its own clock showed it. Default: by the offsets, or else UTC.'
      - name: missing_values
        in: query
        required: false
        schema:
          type: array
          items:
            type: string
          maxItems: 100
          description: Spellings of a missing value, in place of the usual ones. An empty cell always is one.
          title: Missing Values
        description: Spellings of a missing value, in place of the usual ones. An empty cell always is one.
      - name: types
        in: query
        required: false
        schema:
          type: array
          items:
            type: string
          description: Column types, such as `zip:category,day:datetime`.
          title: Types
        description: Column types, such as `zip:category,day:datetime`.
      - name: sheet
        in: query
        required: false
        schema:
          type: string
          maxLength: 100
          description: A workbook's sheet, by name or by number from 1.
          title: Sheet
        description: A workbook's sheet, by name or by number from 1.
      - name: forgetting
        in: query
        required: false
        schema:
          type: number
          maximum: 1
          exclusiveMinimum: 0
          description: The weight that the old rows keep; 1 forgets nothing.
          default: 1
          title: Forgetting
          format: double
        description: The weight that the old rows keep; 1 forgets nothing.
      - name: promote
        in: query
        required: false
        schema:
          type: boolean
          description: By default the alias that `model` names moves. `false` moves none; `true` after a number,
            `live`.
          title: Promote
        description: By default the alias that `model` names moves. `false` moves none; `true` after a number, `live`.
      - name: force
        in: query
        required: false
        schema:
          type: boolean
          description: Take in rows that look implausible, or like a repeat.
          default: false
          title: Force
        description: Take in rows that look implausible, or like a repeat.
      - name: wait
        in: query
        required: false
        schema:
          type: number
          maximum: 3600
          minimum: 0
          description: Seconds to wait for the job to end before answering.
          default: 0
          title: Wait
          format: double
        description: Seconds to wait for the job to end before answering.
      - name: Idempotency-Key
        in: header
        required: false
        schema:
          type: string
          maxLength: 255
          description: For a day, a repeat of the request with this key gets what the first one made.
          title: Idempotency-Key
        description: For a day, a repeat of the request with this key gets what the first one made.
      responses:
        '202':
          description: The job is queued or running; follow `Location`.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        '201':
          description: The job succeeded within `wait`.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      requestBody:
        required: true
        description: One table as CSV, TSV, text aligned with spaces, JSON, JSON Lines, Parquet, Arrow IPC, xlsx,
          xls or ods; plain, or in gzip, zstd or zip. The format is known from the bytes, whatever the content type.
          It may also come as the field `file` of a multipart form.
        content:
          application/octet-stream:
            schema:
              type: string
              format: binary
      x-scope: admin
      security:
      - key: []
  /models/{model}/evaluate:
    post:
      tags:
      - models
      summary: Evaluate model
      description: Score a version on any dataset that has its features and target.
      operationId: evaluate_model
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/EvaluationRequest'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Evaluation'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /solvers:
    get:
      tags:
      - models
      summary: List solvers
      description: When to use each solver, and its options.
      operationId: list_solvers
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                items:
                  $ref: '#/components/schemas/SolverInfo'
                type: array
                title: Response List Solvers
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /models/{model}:
    get:
      tags:
      - models
      summary: Get model
      description: A version's coefficients, metrics and warnings, and where it came from.
      operationId: get_model
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelVersion'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
    delete:
      tags:
      - models
      summary: Delete model
      description: '`stock` deletes the whole model; `stock@3` one version, unless an alias or a job needs it (409).'
      operationId: delete_model
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      responses:
        '204':
          description: Successful Response
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: admin
      security:
      - key: []
  /models/{name}/versions:
    get:
      tags:
      - models
      summary: List versions
      description: Newest first.
      operationId: list_versions
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          description: A model's name.
          examples:
          - stock
          title: Name
        description: A model's name.
        example: stock
      - name: cursor
        in: query
        required: false
        schema:
          type: string
          maxLength: 1000
          description: The `next_cursor` of the page before.
          title: Cursor
        description: The `next_cursor` of the page before.
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
          description: Most items on the page.
          default: 100
          title: Limit
          format: int64
        description: Most items on the page.
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/VersionPage'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
    delete:
      tags:
      - models
      summary: Delete old versions
      description: Delete many at once. The newest always stays, as does any that an alias or a pending update names.
      operationId: delete_old_versions
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          description: A model's name.
          examples:
          - stock
          title: Name
        description: A model's name.
        example: stock
      - name: keep
        in: query
        required: false
        schema:
          type: integer
          maximum: 2147483647
          minimum: 1
          description: Spare this many of the newest.
          title: Keep
          format: int64
        description: Spare this many of the newest.
      - name: before
        in: query
        required: false
        schema:
          type: integer
          maximum: 2147483647
          minimum: 1
          description: Spare this version and later ones.
          title: Before
          format: int64
        description: Spare this version and later ones.
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/DeletedVersions'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: admin
      security:
      - key: []
  /models/{name}/aliases/{alias}:
    put:
      tags:
      - models
      summary: Set alias
      description: 'Promote or roll back: predictions for the bare name come from the alias `live`.'
      operationId: set_alias
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          description: A model's name.
          examples:
          - stock
          title: Name
        description: A model's name.
        example: stock
      - name: alias
        in: path
        required: true
        schema:
          type: string
          description: A letter, then up to 63 letters, digits, `.`, `_` or `-`.
          examples:
          - live
          title: Alias
        description: A letter, then up to 63 letters, digits, `.`, `_` or `-`.
        example: live
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/AliasTarget'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Alias'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: admin
      security:
      - key: []
    delete:
      tags:
      - models
      summary: Delete alias
      description: The version that it points to stays.
      operationId: delete_alias
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          description: A model's name.
          examples:
          - stock
          title: Name
        description: A model's name.
        example: stock
      - name: alias
        in: path
        required: true
        schema:
          type: string
          description: A letter, then up to 63 letters, digits, `.`, `_` or `-`.
          examples:
          - live
          title: Alias
        description: A letter, then up to 63 letters, digits, `.`, `_` or `-`.
        example: live
      responses:
        '204':
          description: Successful Response
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: admin
      security:
      - key: []
  /models/{name}/history:
    get:
      tags:
      - models
      summary: List alias changes
      description: Every change of the model's aliases, newest first.
      operationId: list_alias_changes
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          description: A model's name.
          examples:
          - stock
          title: Name
        description: A model's name.
        example: stock
      - name: cursor
        in: query
        required: false
        schema:
          type: string
          maxLength: 1000
          description: The `next_cursor` of the page before.
          title: Cursor
        description: The `next_cursor` of the page before.
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
          description: Most items on the page.
          default: 100
          title: Limit
          format: int64
        description: Most items on the page.
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/AliasChangePage'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /models/{model}/actuals:
    post:
      tags:
      - models
      summary: Add actuals
      description: Score a version on rows that have its inputs and the target, and record the result. It learns
        nothing.
      operationId: add_actuals
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: format
        in: query
        required: false
        schema:
          enum:
          - csv
          - json
          - jsonl
          - parquet
          - arrow
          - xlsx
          - xls
          - ods
          type: string
          description: 'Default: known from the bytes.'
          title: Format
        description: 'Default: known from the bytes.'
      - name: charset
        in: query
        required: false
        schema:
          type: string
          maxLength: 40
          description: Such as `windows-1252`. A byte order mark needs none.
          default: utf-8
          title: Charset
        description: Such as `windows-1252`. A byte order mark needs none.
      - name: delimiter
        in: query
        required: false
        schema:
          type: string
          maxLength: 10
          description: One character, or `tab`, `comma`, `semicolon`, `pipe` or `space`.
          title: Delimiter
        description: One character, or `tab`, `comma`, `semicolon`, `pipe` or `space`.
      - name: decimal
        in: query
        required: false
        schema:
          description: The decimal mark.
          $ref: '#/components/schemas/DecimalMark'
        description: The decimal mark.
      - name: header_row
        in: query
        required: false
        schema:
          type: integer
          maximum: 10000
          minimum: 0
          description: The row of column names, from 1; 0 if there is none.
          title: Header Row
          format: int64
        description: The row of column names, from 1; 0 if there is none.
      - name: skip_rows
        in: query
        required: false
        schema:
          type: string
          maxLength: 10000
          description: Rows to leave out, such as `2,40-42,90-`.
          title: Skip Rows
        description: Rows to leave out, such as `2,40-42,90-`.
      - name: check_totals
        in: query
        required: false
        schema:
          type: boolean
          description: Refuse a table with what looks like a totals row.
          default: true
          title: Check Totals
        description: Refuse a table with what looks like a totals row.
      - name: date_format
        in: query
        required: false
        schema:
          type: string
          maxLength: 100
          description: '`dmy`, `mdy`, `ymd`, `serial`, `unix`, `unix_ms`, or a pattern such as `%d/%m/%Y`.'
          title: Date Format
        description: '`dmy`, `mdy`, `ymd`, `serial`, `unix`, `unix_ms`, or a pattern such as `%d/%m/%Y`.'
      - name: first_year
        in: query
        required: false
        schema:
          type: integer
          maximum: 9900
          minimum: 1000
          description: The first of the hundred years that two digits stand for.
          title: First Year
          format: int64
        description: The first of the hundred years that two digits stand for.
      - name: time_format
        in: query
        required: false
        schema:
          enum:
          - h:mm
          - m:ss
          type: string
          description: How to read a time in two parts, as `18:30`.
          title: Time Format
        description: How to read a time in two parts, as `18:30`.
      - name: timezone
        in: query
        required: false
        schema:
          type: string
          maxLength: 100
          description: 'Such as `Europe/Berlin`: the zone of times without an offset, and the clock that calendars
            follow. `local` takes each time as its own clock showed it. Default: by the offsets, or else UTC.'
          title: Timezone
        description: 'Such as `Europe/Berlin`: the zone of times without an offset, and the clock that calendars
          follow. `local` takes each time as its own clock showed it. Default: by the offsets, or else UTC.'
      - name: missing_values
        in: query
        required: false
        schema:
          type: array
          items:
            type: string
          maxItems: 100
          description: Spellings of a missing value, in place of the usual ones. An empty cell always is one.
          title: Missing Values
        description: Spellings of a missing value, in place of the usual ones. An empty cell always is one.
      - name: types
        in: query
        required: false
        schema:
          type: array
          items:
            type: string
          description: Column types, such as `zip:category,day:datetime`.
          title: Types
        description: Column types, such as `zip:category,day:datetime`.
      - name: sheet
        in: query
        required: false
        schema:
          type: string
          maxLength: 100
          description: A workbook's sheet, by name or by number from 1.
          title: Sheet
        description: A workbook's sheet, by name or by number from 1.
      - name: Idempotency-Key
        in: header
        required: false
        schema:
          type: string
          maxLength: 255
          description: For a day, a repeat of the request with this key gets what the first one made.
          title: Idempotency-Key
        description: For a day, a repeat of the request with this key gets what the first one made.
      responses:
        '201':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/PerformanceRecord'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      requestBody:
        required: true
        description: One table as CSV, TSV, text aligned with spaces, JSON, JSON Lines, Parquet, Arrow IPC, xlsx,
          xls or ods; plain, or in gzip, zstd or zip. The format is known from the bytes, whatever the content type.
          It may also come as the field `file` of a multipart form.
        content:
          application/octet-stream:
            schema:
              type: string
              format: binary
      x-scope: admin
      security:
      - key: []
  /models/{model}/performance:
    get:
      tags:
      - models
      summary: Get performance
      description: Recent error beside what the fit led one to expect. For a `read` key, figures of under 5 rows
        are null.
      operationId: get_performance
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: cursor
        in: query
        required: false
        schema:
          type: string
          maxLength: 1000
          description: The `next_cursor` of the page before.
          title: Cursor
        description: The `next_cursor` of the page before.
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
          description: Most items on the page.
          default: 100
          title: Limit
          format: int64
        description: Most items on the page.
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Performance'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /models/{model}/coefficients:
    get:
      tags:
      - models
      summary: List coefficients
      description: 'In the model''s order, group by group. With `Accept: text/csv`, Parquet or Arrow, all of them
        as one table.'
      operationId: list_coefficients
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: term
        in: query
        required: false
        schema:
          type: string
          description: Only this term's.
          title: Term
        description: Only this term's.
      - name: cursor
        in: query
        required: false
        schema:
          type: string
          maxLength: 1000
          description: The `next_cursor` of the page before.
          title: Cursor
        description: The `next_cursor` of the page before.
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
          description: Most items on the page.
          default: 100
          title: Limit
          format: int64
        description: Most items on the page.
      - name: group
        in: query
        style: form
        explode: true
        description: 'With `group_by`: `store=a`, or `x.limit=a` for a key that is named like a parameter.'
        schema:
          type: object
          additionalProperties:
            type: string
          examples:
          - store: a
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CoefficientPage'
            text/csv:
              schema:
                type: string
            application/vnd.apache.arrow.stream:
              schema:
                type: string
                format: binary
            application/vnd.apache.arrow.file:
              schema:
                type: string
                format: binary
            application/vnd.apache.parquet:
              schema:
                type: string
                format: binary
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /models/{model}/groups:
    get:
      tags:
      - models
      summary: List groups
      description: The groups of a model with `group_by`, by default in the order of their keys.
      operationId: list_groups
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: search
        in: query
        required: false
        schema:
          type: string
          maxLength: 200
          description: Text that the keys contain, whatever its case and accents.
          title: Search
        description: Text that the keys contain, whatever its case and accents.
      - name: status
        in: query
        required: false
        schema:
          enum:
          - fitted
          - failed
          type: string
          title: Status
      - name: sort
        in: query
        required: false
        schema:
          type: string
          maxLength: 50
          description: A metric, such as `r2` or `test.rmse`; `-rmse` for the largest first.
          title: Sort
        description: A metric, such as `r2` or `test.rmse`; `-rmse` for the largest first.
      - name: cursor
        in: query
        required: false
        schema:
          type: string
          maxLength: 1000
          description: The `next_cursor` of the page before.
          title: Cursor
        description: The `next_cursor` of the page before.
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
          description: Most items on the page.
          default: 100
          title: Limit
          format: int64
        description: Most items on the page.
      - name: group
        in: query
        style: form
        explode: true
        description: 'With `group_by`: `store=a`, or `x.limit=a` for a key that is named like a parameter.'
        schema:
          type: object
          additionalProperties:
            type: string
          examples:
          - store: a
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/GroupPage'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /models/{model}/backtest:
    get:
      tags:
      - models
      summary: List backtest
      description: 'The rows behind `metrics.horizon`. With `Accept: text/csv`, Parquet or Arrow, all of them as
        one table.'
      operationId: list_backtest
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: cursor
        in: query
        required: false
        schema:
          type: string
          maxLength: 1000
          description: The `next_cursor` of the page before.
          title: Cursor
        description: The `next_cursor` of the page before.
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
          description: Most items on the page.
          default: 100
          title: Limit
          format: int64
        description: Most items on the page.
      - name: group
        in: query
        style: form
        explode: true
        description: 'With `group_by`: `store=a`, or `x.limit=a` for a key that is named like a parameter.'
        schema:
          type: object
          additionalProperties:
            type: string
          examples:
          - store: a
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/BacktestPage'
            text/csv:
              schema:
                type: string
            application/vnd.apache.arrow.stream:
              schema:
                type: string
                format: binary
            application/vnd.apache.arrow.file:
              schema:
                type: string
                format: binary
            application/vnd.apache.parquet:
              schema:
                type: string
                format: binary
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: rows
      security:
      - key: []
  /jobs:
    get:
      tags:
      - jobs
      summary: List jobs
      description: Newest first.
      operationId: list_jobs
      parameters:
      - name: status
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/JobStatus'
      - name: model
        in: query
        required: false
        schema:
          type: string
          description: Only the jobs of this model.
          title: Model
        description: Only the jobs of this model.
      - name: cursor
        in: query
        required: false
        schema:
          type: string
          maxLength: 1000
          description: The `next_cursor` of the page before.
          title: Cursor
        description: The `next_cursor` of the page before.
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          maximum: 1000
          minimum: 1
          description: Most items on the page.
          default: 100
          title: Limit
          format: int64
        description: Most items on the page.
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/JobPage'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /jobs/{id}:
    get:
      tags:
      - jobs
      summary: Get job
      description: A job's status and progress. One that failed is still a 200, with its `error`.
      operationId: get_job
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          description: A job's id.
          title: Id
        description: A job's id.
      - name: wait
        in: query
        required: false
        schema:
          type: number
          maximum: 3600
          minimum: 0
          description: Seconds to wait for the job to end before answering.
          default: 0
          title: Wait
          format: double
        description: Seconds to wait for the job to end before answering.
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /jobs/{id}/cancel:
    post:
      tags:
      - jobs
      summary: Cancel job
      description: A running fit stops within a second, and stores nothing. A 409 if it has succeeded or failed.
      operationId: cancel_job
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          description: A job's id.
          title: Id
        description: A job's id.
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: admin
      security:
      - key: []
  /predict:
    post:
      tags:
      - predictions
      summary: Predict
      description: Features match by name. A value outside the training range is answered, with a warning.
      operationId: predict
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/PredictRequest'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Predictions'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: predict
      security:
      - key: []
    get:
      tags:
      - predictions
      summary: Predict one
      description: The same for one row, given in the query. `version=3` stands for `model=stock@3`.
      operationId: predict_one
      parameters:
      - name: model
        in: query
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: interval
        in: query
        required: false
        schema:
          description: Bounds on a new observation (`prediction`) or on the mean (`confidence`).
          $ref: '#/components/schemas/Interval'
        description: Bounds on a new observation (`prediction`) or on the mean (`confidence`).
      - name: level
        in: query
        required: false
        schema:
          type: number
          exclusiveMaximum: 1
          exclusiveMinimum: 0
          description: The coverage of the interval.
          default: 0.95
          title: Level
          format: double
        description: The coverage of the interval.
      - name: explain
        in: query
        required: false
        schema:
          type: boolean
          description: Add each feature's contribution.
          default: false
          title: Explain
        description: Add each feature's contribution.
      - name: estimate
        in: query
        required: false
        schema:
          enum:
          - median
          - mean
          type: string
          description: Under a transformed target, which of the two to answer.
          default: median
          title: Estimate
        description: Under a transformed target, which of the two to answer.
      - name: threshold
        in: query
        required: false
        schema:
          type: number
          exclusiveMaximum: 1
          exclusiveMinimum: 0
          description: Of two classes, the probability above which the second, or 1, is answered.
          title: Threshold
          format: double
        description: Of two classes, the probability above which the second, or 1, is answered.
      - name: features
        in: query
        style: form
        explode: true
        description: 'A parameter for each feature: `temperature=31`, or `x.level=2` for one named like a parameter.'
        schema:
          type: object
          additionalProperties:
            type: string
          examples:
          - temperature: '31'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Predictions'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: predict
      security:
      - key: []
  /forecast:
    post:
      tags:
      - predictions
      summary: Forecast
      description: 'The steps after a time series'' last. `horizon` alone does where no input must be known ahead.


        With `model` in the query, the body is a table of the rows, and the other options and those of reading a
        table go

        in the query too, as does `x.store=north` for a column that it lacks. With `Accept: text/csv`, Parquet or
        Arrow,

        the answer is a table.'
      operationId: forecast
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ForecastRequest'
          application/octet-stream:
            schema:
              type: string
              format: binary
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Forecasts'
            text/csv:
              schema:
                type: string
            application/vnd.apache.arrow.stream:
              schema:
                type: string
                format: binary
            application/vnd.apache.arrow.file:
              schema:
                type: string
                format: binary
            application/vnd.apache.parquet:
              schema:
                type: string
                format: binary
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      parameters:
      - name: model
        in: query
        description: Only with a table.
        schema:
          type: string
      x-scope: predict
      security:
      - key: []
    get:
      tags:
      - predictions
      summary: Forecast by query
      description: The same, with any input held at one value. `store=north` picks groups.
      operationId: forecast_by_query
      parameters:
      - name: model
        in: query
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: interval
        in: query
        required: false
        schema:
          description: Bounds on a new observation (`prediction`) or on the mean (`confidence`).
          $ref: '#/components/schemas/Interval'
        description: Bounds on a new observation (`prediction`) or on the mean (`confidence`).
      - name: level
        in: query
        required: false
        schema:
          type: number
          exclusiveMaximum: 1
          exclusiveMinimum: 0
          description: The coverage of the interval.
          default: 0.95
          title: Level
          format: double
        description: The coverage of the interval.
      - name: horizon
        in: query
        required: false
        schema:
          type: integer
          minimum: 1
          description: How many steps ahead. By default, one for each row.
          title: Horizon
          format: int64
        description: How many steps ahead. By default, one for each row.
      - name: total
        in: query
        required: false
        schema:
          type: boolean
          description: Add each series' sum over the steps, with its interval.
          default: false
          title: Total
        description: Add each series' sum over the steps, with its interval.
      - name: explain
        in: query
        required: false
        schema:
          type: boolean
          description: Add what each input, and the holidays, contribute to each step.
          default: false
          title: Explain
        description: Add what each input, and the holidays, contribute to each step.
      - name: features
        in: query
        style: form
        explode: true
        description: 'A parameter for each feature: `temperature=31`, or `x.level=2` for one named like a parameter.'
        schema:
          type: object
          additionalProperties:
            type: string
          examples:
          - temperature: '31'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Forecasts'
            text/csv:
              schema:
                type: string
            application/vnd.apache.arrow.stream:
              schema:
                type: string
                format: binary
            application/vnd.apache.arrow.file:
              schema:
                type: string
                format: binary
            application/vnd.apache.parquet:
              schema:
                type: string
                format: binary
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: predict
      security:
      - key: []
  /predict/batch:
    post:
      tags:
      - predictions
      summary: Predict batch
      description: Score a table of any size. Rows keep their order, and a bad row gets an `error` while the rest
        are scored.
      operationId: predict_batch
      parameters:
      - name: format
        in: query
        required: false
        schema:
          enum:
          - csv
          - json
          - jsonl
          - parquet
          - arrow
          - xlsx
          - xls
          - ods
          type: string
          description: 'Default: known from the bytes.'
          title: Format
        description: 'Default: known from the bytes.'
      - name: charset
        in: query
        required: false
        schema:
          type: string
          maxLength: 40
          description: Such as `windows-1252`. A byte order mark needs none.
          default: utf-8
          title: Charset
        description: Such as `windows-1252`. A byte order mark needs none.
      - name: delimiter
        in: query
        required: false
        schema:
          type: string
          maxLength: 10
          description: One character, or `tab`, `comma`, `semicolon`, `pipe` or `space`.
          title: Delimiter
        description: One character, or `tab`, `comma`, `semicolon`, `pipe` or `space`.
      - name: decimal
        in: query
        required: false
        schema:
          description: The decimal mark.
          $ref: '#/components/schemas/DecimalMark'
        description: The decimal mark.
      - name: header_row
        in: query
        required: false
        schema:
          type: integer
          maximum: 10000
          minimum: 0
          description: The row of column names, from 1; 0 if there is none.
          title: Header Row
          format: int64
        description: The row of column names, from 1; 0 if there is none.
      - name: skip_rows
        in: query
        required: false
        schema:
          type: string
          maxLength: 10000
          description: Rows to leave out, such as `2,40-42,90-`.
          title: Skip Rows
        description: Rows to leave out, such as `2,40-42,90-`.
      - name: check_totals
        in: query
        required: false
        schema:
          type: boolean
          description: Refuse a table with what looks like a totals row.
          default: true
          title: Check Totals
        description: Refuse a table with what looks like a totals row.
      - name: date_format
        in: query
        required: false
        schema:
          type: string
          maxLength: 100
          description: '`dmy`, `mdy`, `ymd`, `serial`, `unix`, `unix_ms`, or a pattern such as `%d/%m/%Y`.'
          title: Date Format
        description: '`dmy`, `mdy`, `ymd`, `serial`, `unix`, `unix_ms`, or a pattern such as `%d/%m/%Y`.'
      - name: first_year
        in: query
        required: false
        schema:
          type: integer
          maximum: 9900
          minimum: 1000
          description: The first of the hundred years that two digits stand for.
          title: First Year
          format: int64
        description: The first of the hundred years that two digits stand for.
      - name: time_format
        in: query
        required: false
        schema:
          enum:
          - h:mm
          - m:ss
          type: string
          description: How to read a time in two parts, as `18:30`.
          title: Time Format
        description: How to read a time in two parts, as `18:30`.
      - name: timezone
        in: query
        required: false
        schema:
          type: string
          maxLength: 100
          description: 'Such as `Europe/Berlin`: the zone of times without an offset, and the clock that calendars
            follow. `local` takes each time as its own clock showed it. Default: by the offsets, or else UTC.'
          title: Timezone
        description: 'Such as `Europe/Berlin`: the zone of times without an offset, and the clock that calendars
          follow. `local` takes each time as its own clock showed it. Default: by the offsets, or else UTC.'
      - name: missing_values
        in: query
        required: false
        schema:
          type: array
          items:
            type: string
          maxItems: 100
          description: Spellings of a missing value, in place of the usual ones. An empty cell always is one.
          title: Missing Values
        description: Spellings of a missing value, in place of the usual ones. An empty cell always is one.
      - name: types
        in: query
        required: false
        schema:
          type: array
          items:
            type: string
          description: Column types, such as `zip:category,day:datetime`.
          title: Types
        description: Column types, such as `zip:category,day:datetime`.
      - name: sheet
        in: query
        required: false
        schema:
          type: string
          maxLength: 100
          description: A workbook's sheet, by name or by number from 1.
          title: Sheet
        description: A workbook's sheet, by name or by number from 1.
      - name: model
        in: query
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: interval
        in: query
        required: false
        schema:
          description: Adds the columns `lower` and `upper`.
          $ref: '#/components/schemas/Interval'
        description: Adds the columns `lower` and `upper`.
      - name: level
        in: query
        required: false
        schema:
          type: number
          exclusiveMaximum: 1
          exclusiveMinimum: 0
          default: 0.95
          title: Level
          format: double
      - name: explain
        in: query
        required: false
        schema:
          type: boolean
          description: Adds `baseline`, and `contribution_NAME` for each feature.
          default: false
          title: Explain
        description: Adds `baseline`, and `contribution_NAME` for each feature.
      - name: estimate
        in: query
        required: false
        schema:
          enum:
          - median
          - mean
          type: string
          description: Under a transformed target, which of the two to answer.
          default: median
          title: Estimate
        description: Under a transformed target, which of the two to answer.
      - name: threshold
        in: query
        required: false
        schema:
          type: number
          exclusiveMaximum: 1
          exclusiveMinimum: 0
          description: Of two classes, the probability above which the second, or 1, is answered.
          title: Threshold
          format: double
        description: Of two classes, the probability above which the second, or 1, is answered.
      - name: output
        in: query
        required: false
        schema:
          enum:
          - csv
          - arrow
          - arrow_file
          - parquet
          type: string
          description: 'Default: by `Accept`, or else CSV.'
          title: Output
        description: 'Default: by `Accept`, or else CSV.'
      responses:
        '200':
          description: The table, with `prediction`, any bounds and class probabilities, and `error`.
          content:
            application/octet-stream:
              schema:
                type: string
                format: binary
            text/csv:
              schema:
                type: string
            application/vnd.apache.arrow.stream:
              schema:
                type: string
                format: binary
            application/vnd.apache.arrow.file:
              schema:
                type: string
                format: binary
            application/vnd.apache.parquet:
              schema:
                type: string
                format: binary
          headers:
            Fitline-Rows:
              description: Rows in the answer.
              schema:
                type: integer
                format: int64
            Fitline-Failed-Rows:
              description: Rows with an `error` in place of a prediction.
              schema:
                type: integer
                format: int64
            Fitline-Extrapolated-Rows:
              description: Rows scored with a value outside its training range.
              schema:
                type: integer
                format: int64
            Fitline-Model:
              description: The version that answered, as `stock@3`.
              schema:
                type: string
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      requestBody:
        required: true
        description: One table as CSV, TSV, text aligned with spaces, JSON, JSON Lines, Parquet, Arrow IPC, xlsx,
          xls or ods; plain, or in gzip, zstd or zip. The format is known from the bytes, whatever the content type.
          It may also come as the field `file` of a multipart form.
        content:
          application/octet-stream:
            schema:
              type: string
              format: binary
      x-scope: predict
      security:
      - key: []
  /datasets/{dataset}/profile:
    get:
      tags:
      - analysis
      summary: Get profile
      description: Each column's range, mean, spread and levels, and the correlation matrix.
      operationId: get_profile
      parameters:
      - name: dataset
        in: path
        required: true
        schema:
          type: string
          description: An id, or a name for the newest upload of that name.
          examples:
          - prices
          title: Dataset
        description: An id, or a name for the newest upload of that name.
        example: prices
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/DatasetProfile'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /models/{model}/diagnostics:
    get:
      tags:
      - analysis
      summary: Get diagnostics
      description: Checks of a version's assumptions on the rows that it was fitted on, each with advice.
      operationId: get_diagnostics
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: group
        in: query
        style: form
        explode: true
        description: 'With `group_by`: `store=a`, or `x.limit=a` for a key that is named like a parameter.'
        schema:
          type: object
          additionalProperties:
            type: string
          examples:
          - store: a
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelDiagnostics'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /models/{model}/anova:
    get:
      tags:
      - analysis
      summary: Get anova
      description: A type II test of each term as a whole, under the model's own standard errors.
      operationId: get_anova
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: terms
        in: query
        required: false
        schema:
          type: string
          maxLength: 2000
          description: Test these together, such as `a,b`.
          title: Terms
        description: Test these together, such as `a,b`.
      - name: group
        in: query
        style: form
        explode: true
        description: 'With `group_by`: `store=a`, or `x.limit=a` for a key that is named like a parameter.'
        schema:
          type: object
          additionalProperties:
            type: string
          examples:
          - store: a
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelAnova'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /models/{model}/effects:
    get:
      tags:
      - analysis
      summary: Get effects
      description: Each feature's average slope, or each level against its baseline, in the target's units or as
        a probability.
      operationId: get_effects
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: dataset
        in: query
        required: false
        schema:
          type: string
          description: 'An id or a name. Default: the rows that were fitted.'
          title: Dataset
        description: 'An id or a name. Default: the rows that were fitted.'
      - name: where
        in: query
        required: false
        schema:
          type: string
          description: A condition on the rows, as in a fit.
          title: Where
        description: A condition on the rows, as in a fit.
      - name: by
        in: query
        required: false
        schema:
          type: array
          items:
            type: string
          maxItems: 8
          description: An item for each combination of these columns' values.
          default: []
          title: By
        description: An item for each combination of these columns' values.
      - name: weighted
        in: query
        required: false
        schema:
          type: boolean
          description: Count each row by the model's `weights`, rather than once.
          default: false
          title: Weighted
        description: Count each row by the model's `weights`, rather than once.
      - name: level
        in: query
        required: false
        schema:
          type: number
          exclusiveMaximum: 1
          exclusiveMinimum: 0
          description: The coverage of `lower` and `upper`.
          default: 0.95
          title: Level
          format: double
        description: The coverage of `lower` and `upper`.
      - name: feature
        in: query
        required: false
        schema:
          type: array
          items:
            type: string
          description: 'Only these. Default: all but those of over 100 levels.'
          default: []
          title: Feature
        description: 'Only these. Default: all but those of over 100 levels.'
      - name: group
        in: query
        style: form
        explode: true
        description: 'With `group_by`: `store=a`, or `x.limit=a` for a key that is named like a parameter.'
        schema:
          type: object
          additionalProperties:
            type: string
          examples:
          - store: a
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelEffects'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
    post:
      tags:
      - analysis
      summary: Compare scenarios
      description: The mean or the total prediction with some values set, less that with others, or less the actual
        target.
      operationId: compare_scenarios
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: group
        in: query
        style: form
        explode: true
        description: 'With `group_by`: `store=a`, or `x.limit=a` for a key that is named like a parameter.'
        schema:
          type: object
          additionalProperties:
            type: string
          examples:
          - store: a
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ScenarioRequest'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelEffects'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /models/{model}/solve:
    post:
      tags:
      - analysis
      summary: Solve for
      description: The value of one feature that gives a wanted prediction, with bounds from inverting the interval.
      operationId: solve_for
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SolveRequest'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelSolution'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /models/{model}/plots/performance:
    get:
      tags:
      - analysis
      summary: Plot performance
      description: Draw the error over time in the latest 10,000 records of a version and those that it updates.
      operationId: plot_performance
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: format
        in: query
        required: false
        schema:
          enum:
          - svg
          - png
          type: string
          default: svg
          title: Format
      responses:
        '200':
          description: The picture.
          content:
            application/octet-stream:
              schema:
                type: string
                format: binary
            image/svg+xml:
              schema:
                type: string
                format: binary
            image/png:
              schema:
                type: string
                format: binary
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /models/{model}/plots/{plot}:
    get:
      tags:
      - analysis
      summary: Plot model
      description: Draw a version. Large data is sampled, and the plot says so. For a `read` key, dots are means
        of rows.
      operationId: plot_model
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: plot
        in: path
        required: true
        schema:
          enum:
          - forecast
          - fit
          - effect
          - calibration
          - residuals
          - qq
          - coefficients
          - convergence
          - cost
          - path
          type: string
          description: A 422 lists those that this model has.
          title: Plot
        description: A 422 lists those that this model has.
      - name: format
        in: query
        required: false
        schema:
          enum:
          - svg
          - png
          type: string
          default: svg
          title: Format
      - name: dataset
        in: query
        required: false
        schema:
          type: string
          description: Draw the model on this dataset instead of the one it was fitted on.
          title: Dataset
        description: Draw the model on this dataset instead of the one it was fitted on.
      - name: term
        in: query
        required: false
        schema:
          type: string
          description: 'For `coefficients` with `group_by`: the term to show.'
          title: Term
        description: 'For `coefficients` with `group_by`: the term to show.'
      - name: feature
        in: query
        required: false
        schema:
          type: string
          description: 'For `effect`: the feature, or a pair as `a:b`. By default, the first in rank.'
          title: Feature
        description: 'For `effect`: the feature, or a pair as `a:b`. By default, the first in rank.'
      - name: group
        in: query
        style: form
        explode: true
        description: 'With `group_by`: `store=a`, or `x.limit=a` for a key that is named like a parameter.'
        schema:
          type: object
          additionalProperties:
            type: string
          examples:
          - store: a
      responses:
        '200':
          description: The picture.
          content:
            application/octet-stream:
              schema:
                type: string
                format: binary
            image/svg+xml:
              schema:
                type: string
                format: binary
            image/png:
              schema:
                type: string
                format: binary
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /datasets/{dataset}/plots/{plot}:
    get:
      tags:
      - analysis
      summary: Plot dataset
      description: Draw the correlations of a dataset's profile.
      operationId: plot_dataset
      parameters:
      - name: dataset
        in: path
        required: true
        schema:
          type: string
          description: An id, or a name for the newest upload of that name.
          examples:
          - prices
          title: Dataset
        description: An id, or a name for the newest upload of that name.
        example: prices
      - name: plot
        in: path
        required: true
        schema:
          const: correlation
          type: string
          title: Plot
      - name: format
        in: query
        required: false
        schema:
          enum:
          - svg
          - png
          type: string
          default: svg
          title: Format
      responses:
        '200':
          description: The picture.
          content:
            application/octet-stream:
              schema:
                type: string
                format: binary
            image/svg+xml:
              schema:
                type: string
                format: binary
            image/png:
              schema:
                type: string
                format: binary
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /models/{model}/export:
    get:
      tags:
      - models
      summary: Export model
      description: A version as a file. The `json` of a knn model or a time series holds its rows, and needs a `rows`
        key.
      operationId: export_model
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      - name: format
        in: query
        required: false
        schema:
          enum:
          - json
          - sql
          - onnx
          - text
          type: string
          description: '`json` for /models/import, `sql` for an expression, `onnx` for a graph, `text` for a terminal.'
          default: json
          title: Format
        description: '`json` for /models/import, `sql` for an expression, `onnx` for a graph, `text` for a terminal.'
      - name: dialect
        in: query
        required: false
        schema:
          enum:
          - postgres
          - sqlite
          type: string
          description: For `sql`. The two differ only in how they read dates.
          default: postgres
          title: Dialect
        description: For `sql`. The two differ only in how they read dates.
      - name: probability_of
        in: query
        required: false
        schema:
          type: string
          description: 'For `sql` of a classifier: give this class''s probability in place of the label.'
          title: Probability Of
        description: 'For `sql` of a classifier: give this class''s probability in place of the label.'
      - name: allow_large
        in: query
        required: false
        schema:
          type: boolean
          description: 'For `json`: give the export even if it is larger than this server would import.'
          default: false
          title: Allow Large
        description: 'For `json`: give the export even if it is larger than this server would import.'
      - name: group
        in: query
        style: form
        explode: true
        description: 'With `group_by`: `store=a`, or `x.limit=a` for a key that is named like a parameter.'
        schema:
          type: object
          additionalProperties:
            type: string
          examples:
          - store: a
      responses:
        '200':
          description: The export, as a file.
          content:
            application/octet-stream:
              schema:
                type: string
                format: binary
            application/json:
              schema:
                $ref: '#/components/schemas/ImportRequest'
            text/plain:
              schema:
                type: string
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
  /v2/models/{model}/infer:
    post:
      tags:
      - inference
      summary: Infer
      description: Predict. Tensors may also be binary, both ways, with the header `Inference-Header-Content-Length`.
      operationId: infer
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/InferenceRequest'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceResponse'
        4XX:
          description: The request is the cause.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
      x-scope: predict
      security:
      - key: []
  /v2/models/{name}/versions/{version}/infer:
    post:
      tags:
      - inference
      summary: Infer version
      description: The same, from one version.
      operationId: infer_version
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          description: A model's name.
          examples:
          - stock
          title: Name
        description: A model's name.
        example: stock
      - name: version
        in: path
        required: true
        schema:
          type: string
          description: A version's number, or an alias.
          examples:
          - '1'
          title: Version
        description: A version's number, or an alias.
        example: '1'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/InferenceRequest'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceResponse'
        4XX:
          description: The request is the cause.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
      x-scope: predict
      security:
      - key: []
  /v2:
    get:
      tags:
      - inference
      summary: Server metadata
      description: The server's name, and the protocol's extensions that it has.
      operationId: server_metadata
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ServerMetadata'
        4XX:
          description: The request is the cause.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
      x-scope: predict
      security:
      - key: []
  /v2/health/live:
    get:
      tags:
      - inference
      summary: Server live
      description: Whether the process answers at all.
      operationId: server_live
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ServerLive'
        4XX:
          description: The request is the cause.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
      x-scope: public
      security: []
  /v2/health/ready:
    get:
      tags:
      - inference
      summary: Server ready
      description: Whether every call can be served. If not, a 503 says what is wrong.
      operationId: server_ready
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ServerReady'
        4XX:
          description: The request is the cause.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
      x-scope: public
      security: []
  /v2/models/{model}:
    get:
      tags:
      - inference
      summary: Model metadata
      description: The tensors that the model takes and gives.
      operationId: model_metadata
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelMetadata'
        4XX:
          description: The request is the cause.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
      x-scope: predict
      security:
      - key: []
  /v2/models/{name}/versions/{version}:
    get:
      tags:
      - inference
      summary: Version metadata
      description: The same, for one version.
      operationId: version_metadata
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          description: A model's name.
          examples:
          - stock
          title: Name
        description: A model's name.
        example: stock
      - name: version
        in: path
        required: true
        schema:
          type: string
          description: A version's number, or an alias.
          examples:
          - '1'
          title: Version
        description: A version's number, or an alias.
        example: '1'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelMetadata'
        4XX:
          description: The request is the cause.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
      x-scope: predict
      security:
      - key: []
  /v2/models/{model}/ready:
    get:
      tags:
      - inference
      summary: Model ready
      description: Loads the model if it is not in memory. One that does not exist is a 404.
      operationId: model_ready
      parameters:
      - name: model
        in: path
        required: true
        schema:
          type: string
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
          title: Model
        description: '`stock` for the live version, `stock@3` or `stock@staging`.'
        example: stock
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelReady'
        4XX:
          description: The request is the cause.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
      x-scope: predict
      security:
      - key: []
  /v2/models/{name}/versions/{version}/ready:
    get:
      tags:
      - inference
      summary: Version ready
      description: The same, for one version.
      operationId: version_ready
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          description: A model's name.
          examples:
          - stock
          title: Name
        description: A model's name.
        example: stock
      - name: version
        in: path
        required: true
        schema:
          type: string
          description: A version's number, or an alias.
          examples:
          - '1'
          title: Version
        description: A version's number, or an alias.
        example: '1'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelReady'
        4XX:
          description: The request is the cause.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferenceError'
      x-scope: predict
      security:
      - key: []
  /health/live:
    get:
      tags:
      - operations
      summary: Get liveness
      description: Whether the process answers at all.
      operationId: get_liveness
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: public
      security: []
  /health/ready:
    get:
      tags:
      - operations
      summary: Get readiness
      description: Whether every call can be served. If not, a 503 says what is wrong.
      operationId: get_readiness
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: public
      security: []
  /metrics:
    get:
      tags:
      - operations
      summary: Get metrics
      description: Prometheus metrics, added up over the server's processes.
      operationId: get_metrics
      responses:
        '200':
          description: Successful Response
          content:
            text/plain:
              schema:
                type: string
        4XX:
          description: The request is the cause.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        5XX:
          description: The server is the cause; a 503 is worth retrying.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      x-scope: read
      security:
      - key: []
components:
  schemas:
    Alias:
      properties:
        model:
          type: string
          title: Model
        alias:
          type: string
          title: Alias
        version:
          type: integer
          title: Version
          format: int64
      type: object
      required:
      - model
      - alias
      - version
      title: Alias
    AliasChange:
      properties:
        alias:
          type: string
          title: Alias
        version:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: Version
          description: Null where the alias was removed.
        previous:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: Previous
        job:
          anyOf:
          - type: string
          - type: 'null'
          title: Job
          description: The job that moved it; null for a direct call.
        changed_at:
          type: string
          format: date-time
          title: Changed At
      type: object
      required:
      - alias
      - version
      - previous
      - job
      - changed_at
      title: AliasChange
    AliasChangePage:
      properties:
        items:
          items:
            $ref: '#/components/schemas/AliasChange'
          type: array
          title: Items
        next_cursor:
          anyOf:
          - type: string
          - type: 'null'
          title: Next Cursor
          description: Null on the last page.
      type: object
      required:
      - items
      - next_cursor
      title: AliasChangePage
    AliasTarget:
      properties:
        version:
          type: integer
          maximum: 2147483647.0
          minimum: 1.0
          title: Version
          examples:
          - 2
          format: int64
      additionalProperties: false
      type: object
      required:
      - version
      title: AliasTarget
    BacktestPage:
      properties:
        items:
          items:
            $ref: '#/components/schemas/BacktestRow'
          type: array
          title: Items
        next_cursor:
          anyOf:
          - type: string
          - type: 'null'
          title: Next Cursor
          description: Null on the last page.
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
          format: int64
      type: object
      required:
      - items
      - next_cursor
      - model
      - version
      title: BacktestPage
    BacktestRow:
      properties:
        group:
          anyOf:
          - additionalProperties:
              anyOf:
              - type: string
              - type: boolean
              - type: integer
                format: int64
              - type: number
                format: double
            type: object
          - type: 'null'
          title: Group
          description: Only in a model with `group_by`.
        origin:
          anyOf:
          - type: string
          - type: integer
            format: int64
          description: The last time whose target the forecast knew.
        time:
          anyOf:
          - type: string
          - type: integer
            format: int64
        step:
          type: integer
          title: Step
          description: How far ahead it was, from 1.
          format: int64
        actual:
          type: number
          title: Actual
          format: double
        prediction:
          type: number
          title: Prediction
          format: double
        lower:
          type: number
          title: Lower
          description: Of the 95% interval.
          format: double
        upper:
          type: number
          title: Upper
          format: double
      type: object
      required:
      - origin
      - time
      - step
      - actual
      - prediction
      - lower
      - upper
      title: BacktestRow
    BreuschPagan:
      properties:
        concern:
          anyOf:
          - type: boolean
          - type: 'null'
          title: Concern
          description: Whether to act on it; null where it does not apply.
        advice:
          type: string
          title: Advice
        statistic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Statistic
          description: Koenker's form, which does not assume normal errors.
        df:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: Df
        p_value:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: P Value
      type: object
      required:
      - concern
      - advice
      - statistic
      - df
      - p_value
      title: BreuschPagan
    ChosenFeatures:
      properties:
        features:
          items:
            type: string
          type: array
          title: Features
        categorical:
          items:
            type: string
          type: array
          title: Categorical
          description: Those of them whose numbers are codes, and so are taken as levels.
        warnings:
          items:
            $ref: '#/components/schemas/Notice'
          type: array
          title: Warnings
          description: Why each other column is left out.
      type: object
      required:
      - features
      - categorical
      - warnings
      title: ChosenFeatures
    Coefficient:
      properties:
        term:
          type: string
          title: Term
        label:
          anyOf:
          - type: string
          - type: 'null'
          title: Label
          description: The class, in a model of more than two classes.
        estimate:
          anyOf:
          - type: number
            format: double
          - type: string
          - type: 'null'
          description: Null for a term that depends on earlier ones.
        std_error:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Std Error
        statistic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Statistic
        p_value:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: P Value
        lower:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Lower
        upper:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Upper
      type: object
      required:
      - term
      - label
      - estimate
      - std_error
      - statistic
      - p_value
      - lower
      - upper
      title: Coefficient
    CoefficientPage:
      properties:
        items:
          items:
            $ref: '#/components/schemas/ListedCoefficient'
          type: array
          title: Items
        next_cursor:
          anyOf:
          - type: string
          - type: 'null'
          title: Next Cursor
          description: Null on the last page.
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
          format: int64
        withheld:
          type: integer
          title: Withheld
          description: How many of the model's groups have under 5 rows, and so are left out for a `read` key.
          default: 0
          format: int64
      type: object
      required:
      - items
      - next_cursor
      - model
      - version
      - withheld
      title: CoefficientPage
    Column:
      properties:
        name:
          type: string
          title: Name
        type:
          type: string
          enum:
          - number
          - category
          - boolean
          - datetime
          - complex
          title: Type
        missing:
          type: integer
          title: Missing
          format: int64
        levels:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Levels
          description: A category's values in sorted order; null past the limit on levels.
        level_count:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: Level Count
          description: How many values a category has, also past the limit; null if they were not kept.
        range:
          anyOf:
          - $ref: '#/components/schemas/Range'
          - type: 'null'
          description: Of a number column.
        identifier:
          type: boolean
          title: Identifier
          description: 'It labels rows: text with a new value in (nearly) every row, or an index.'
          default: false
        decimal:
          anyOf:
          - $ref: '#/components/schemas/DecimalMark'
          - type: 'null'
          title: Decimal
          description: The decimal mark found in its text.
        assumed_decimal:
          anyOf:
          - type: string
            enum:
            - .
            - ','
          - type: 'null'
          title: Assumed Decimal
          description: 'Where its text has none: the mark of the rest of the table, for later rows.'
        unit:
          anyOf:
          - type: string
          - type: 'null'
          title: Unit
          description: The currency, unit or percent sign on its numbers. 5% is 0.05; times are in `s`.
        date_format:
          anyOf:
          - type: string
          - type: 'null'
          title: Date Format
          description: The order or pattern its dates were read in.
        proven:
          type: boolean
          title: Proven
          description: Its own cells or the request showed its `decimal` or the order of its dates.
          default: false
        declared:
          type: boolean
          title: Declared
          description: '`types` gave its type.'
          default: false
        first_year:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: First Year
          description: The `first_year` it was read with.
        time_format:
          anyOf:
          - type: string
            enum:
            - h:mm
            - m:ss
          - type: 'null'
          title: Time Format
          description: The `time_format` it was read with.
        missing_values:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Missing Values
          description: The `missing_values` it was read with.
        problem:
          anyOf:
          - $ref: '#/components/schemas/Notice'
          - type: 'null'
          description: Why no fit can use this column as it was read.
        timezone:
          anyOf:
          - type: string
          - type: 'null'
          title: Timezone
          description: 'The clock that its calendar follows: a zone, one offset, or `local` for each time''s own.'
        offsets:
          anyOf:
          - type: string
          - type: 'null'
          title: Offsets
          description: The clock that the offsets in its cells follow; null if they have none.
      type: object
      required:
      - name
      - type
      - missing
      - levels
      - level_count
      - range
      - identifier
      - decimal
      - assumed_decimal
      - unit
      - date_format
      - proven
      - declared
      - first_year
      - time_format
      - missing_values
      - problem
      - timezone
      - offsets
      title: Column
      description: 'One column of a table: its type, what it holds, and how its text was read.'
    ColumnProfile:
      properties:
        name:
          type: string
          title: Name
        type:
          type: string
          enum:
          - number
          - category
          - boolean
          - datetime
          - complex
          title: Type
        missing:
          type: integer
          title: Missing
          format: int64
        minimum:
          anyOf:
          - type: number
            format: double
          - type: string
          - type: 'null'
        maximum:
          anyOf:
          - type: number
            format: double
          - type: string
          - type: 'null'
        mean:
          anyOf:
          - type: number
            format: double
          - type: string
          - type: 'null'
        std:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Std
          description: The sample standard deviation; for dates, in days.
        levels:
          anyOf:
          - items:
              $ref: '#/components/schemas/LevelCount'
            type: array
          - type: 'null'
          title: Levels
        problem:
          anyOf:
          - $ref: '#/components/schemas/Notice'
          - type: 'null'
          description: Why the column has no figures.
      type: object
      required:
      - name
      - type
      - missing
      - minimum
      - maximum
      - mean
      - std
      - levels
      - problem
      title: ColumnProfile
      description: A figure that does not apply to the column is null. Dates and complex numbers are text.
    CommonCoefficient:
      properties:
        term:
          type: string
          title: Term
        label:
          anyOf:
          - type: string
          - type: 'null'
          title: Label
          description: The class, in a model of more than two classes.
        estimate:
          anyOf:
          - type: number
            format: double
          - type: string
          - type: 'null'
          description: Null for a term that depends on earlier ones.
        std_error:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Std Error
        statistic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Statistic
        p_value:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: P Value
        lower:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Lower
        upper:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Upper
        spread:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Spread
          description: Its standard deviation between groups.
      type: object
      required:
      - term
      - label
      - estimate
      - std_error
      - statistic
      - p_value
      - lower
      - upper
      - spread
      title: CommonCoefficient
    Comparison:
      properties:
        metric:
          type: string
          enum:
          - rmse
          - mae
          - pinball
          - deviance
          - log_loss
          - brier
          - accuracy
          title: Metric
        rows:
          type: integer
          title: Rows
          format: int64
        candidate:
          type: number
          title: Candidate
          format: double
        live:
          type: number
          title: Live
          format: double
        better:
          type: boolean
          title: Better
          description: A tie goes to the new version.
      type: object
      required:
      - metric
      - rows
      - candidate
      - live
      - better
      title: Comparison
      description: The new request and the live version's, fitted and scored on the same split.
    ConditionNumber:
      properties:
        concern:
          anyOf:
          - type: boolean
          - type: 'null'
          title: Concern
          description: Whether to act on it; null where it does not apply.
        advice:
          type: string
          title: Advice
        value:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Value
          description: Of the independent terms in the data's own units.
        scaled:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Scaled
          description: Of the same terms as z-scores, which `advice` goes by.
      type: object
      required:
      - concern
      - advice
      - value
      - scaled
      title: ConditionNumber
    ConfusionMatrix:
      properties:
        labels:
          items:
            type: string
          type: array
          title: Labels
        counts:
          items:
            items:
              type: integer
              format: int64
            type: array
          type: array
          title: Counts
          description: A row for each actual label, a column for each predicted.
      type: object
      required:
      - labels
      - counts
      title: ConfusionMatrix
    Correlation:
      properties:
        columns:
          items:
            type: string
          type: array
          title: Columns
        matrix:
          items:
            items:
              anyOf:
              - type: number
                format: double
              - type: 'null'
            type: array
          type: array
          title: Matrix
          description: Pearson's r over the rows that have both values; null where either does not vary there.
      type: object
      required:
      - columns
      - matrix
      title: Correlation
    Dataset:
      properties:
        id:
          type: string
          title: Id
        name:
          type: string
          title: Name
          examples:
          - prices
        rows:
          type: integer
          title: Rows
          format: int64
        created_at:
          type: string
          format: date-time
          title: Created At
        columns:
          items:
            $ref: '#/components/schemas/Column'
          type: array
          title: Columns
        warnings:
          items:
            $ref: '#/components/schemas/Notice'
          type: array
          title: Warnings
          default: []
        reading:
          anyOf:
          - $ref: '#/components/schemas/Reading'
          - type: 'null'
      type: object
      required:
      - id
      - name
      - rows
      - created_at
      - columns
      - warnings
      - reading
      title: Dataset
      description: An uploaded table. It never changes.
    DatasetPage:
      properties:
        items:
          items:
            $ref: '#/components/schemas/DatasetSummary'
          type: array
          title: Items
        next_cursor:
          anyOf:
          - type: string
          - type: 'null'
          title: Next Cursor
          description: Null on the last page.
      type: object
      required:
      - items
      - next_cursor
      title: DatasetPage
    DatasetProfile:
      properties:
        rows:
          type: integer
          title: Rows
          format: int64
        columns:
          items:
            $ref: '#/components/schemas/ColumnProfile'
          type: array
          title: Columns
        correlation:
          $ref: '#/components/schemas/Correlation'
        warnings:
          items:
            $ref: '#/components/schemas/Notice'
          type: array
          title: Warnings
        dataset:
          type: string
          title: Dataset
      type: object
      required:
      - rows
      - columns
      - correlation
      - warnings
      - dataset
      title: DatasetProfile
    DatasetSummary:
      properties:
        id:
          type: string
          title: Id
        name:
          type: string
          title: Name
          examples:
          - prices
        rows:
          type: integer
          title: Rows
          format: int64
        created_at:
          type: string
          format: date-time
          title: Created At
      type: object
      required:
      - id
      - name
      - rows
      - created_at
      title: DatasetSummary
    Datatype:
      type: string
      enum:
      - BOOL
      - UINT8
      - UINT16
      - UINT32
      - UINT64
      - INT8
      - INT16
      - INT32
      - INT64
      - FP16
      - FP32
      - FP64
      - BYTES
    DecimalMark:
      type: string
      enum:
      - .
      - ','
    DeletedVersions:
      properties:
        deleted:
          type: integer
          title: Deleted
          description: How many versions were deleted.
          format: int64
        remaining:
          type: integer
          title: Remaining
          description: How many the model still has.
          format: int64
      type: object
      required:
      - deleted
      - remaining
      title: DeletedVersions
    DroppedFeature:
      properties:
        feature:
          type: string
          title: Feature
        beside:
          type: string
          title: Beside
          description: The feature that was kept in its place.
        correlation:
          type: number
          title: Correlation
          format: double
      type: object
      required:
      - feature
      - beside
      - correlation
      title: DroppedFeature
    DurbinWatson:
      properties:
        concern:
          anyOf:
          - type: boolean
          - type: 'null'
          title: Concern
          description: Whether to act on it; null where it does not apply.
        advice:
          type: string
          title: Advice
        statistic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Statistic
          description: In the dataset's row order; 2 means no correlation.
      type: object
      required:
      - concern
      - advice
      - statistic
      title: DurbinWatson
    Effect:
      properties:
        feature:
          anyOf:
          - type: string
          - type: 'null'
          title: Feature
        level:
          anyOf:
          - type: string
          - type: 'null'
          title: Level
          description: Null for a slope, which is per unit; of a date, per day.
        baseline:
          anyOf:
          - type: string
          - type: 'null'
          title: Baseline
          description: What `level` is compared with.
        label:
          anyOf:
          - type: string
          - type: 'null'
          title: Label
          description: 'Of a classifier: the class whose probability this is.'
        group:
          anyOf:
          - additionalProperties:
              anyOf:
              - type: string
              - type: boolean
              - type: integer
                format: int64
              - type: number
                format: double
              - type: 'null'
            type: object
          - type: 'null'
          title: Group
          description: With `by`.
        estimate:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Estimate
          description: Null where the fit cannot determine it. A warning says why.
        std_error:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Std Error
          description: This and the rest are null for a model without standard errors.
        lower:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Lower
        upper:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Upper
        p_value:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: P Value
          description: Of the hypothesis that it is zero.
        rows:
          type: integer
          title: Rows
          format: int64
      type: object
      required:
      - feature
      - level
      - baseline
      - label
      - group
      - estimate
      - std_error
      - lower
      - upper
      - p_value
      - rows
      title: Effect
    ErrorScales:
      type: object
      additionalProperties:
        type: number
        format: double
    Evaluation:
      properties:
        rows:
          type: integer
          title: Rows
          format: int64
        rss:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Rss
        mse:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Mse
        rmse:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Rmse
        mae:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Mae
        r2:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: R2
        r2_kind:
          anyOf:
          - type: string
            enum:
            - centred
            - uncentred
          - type: 'null'
          title: R2 Kind
        adjusted_r2:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Adjusted R2
        within_r2:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Within R2
          description: 'With `absorb`: of what the effects alone would leave.'
        sigma:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Sigma
        df_residual:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Df Residual
        f_statistic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: F Statistic
        f_p_value:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: F P Value
        deviance:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Deviance
          description: 'Of a likelihood fit: the weighted sum over these rows.'
        null_deviance:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Null Deviance
          description: With the intercept and the offset alone.
        dispersion:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Dispersion
          description: Pearson's χ² over `df_residual`; 1 for a classifier.
        aic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Aic
        bic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Bic
        accuracy:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Accuracy
        log_loss:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Log Loss
        auc:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Auc
        precision:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Precision
          description: 'Of two classes: the share right when it says the second.'
        recall:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Recall
          description: The share of the second class that it finds.
        brier:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Brier
          description: The mean squared error of that class's probability.
        confusion_matrix:
          anyOf:
          - $ref: '#/components/schemas/ConfusionMatrix'
          - type: 'null'
        coverage:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Coverage
          description: The share of rows inside their 95% prediction interval.
        naive_rmse:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Naive Rmse
          description: 'Of a time series: the better naive forecast''s `rmse`.'
        naive:
          anyOf:
          - type: string
            enum:
            - plain
            - seasonal
            - mixed
          - type: 'null'
          title: Naive
          description: 'Which that is: the last value, the one a season before, or it differs by group.'
        rows_dropped:
          type: integer
          title: Rows Dropped
          description: 'Rows not scored: a value is missing, the weight is 0, or it is not estimable.'
          format: int64
        rows_excluded:
          type: integer
          title: Rows Excluded
          description: Rows that the model's `where` left out.
          default: 0
          format: int64
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
          format: int64
        dataset:
          type: string
          title: Dataset
      type: object
      required:
      - rows
      - rss
      - mse
      - rmse
      - mae
      - r2
      - r2_kind
      - adjusted_r2
      - within_r2
      - sigma
      - df_residual
      - f_statistic
      - f_p_value
      - deviance
      - null_deviance
      - dispersion
      - aic
      - bic
      - accuracy
      - log_loss
      - auc
      - precision
      - recall
      - brier
      - confusion_matrix
      - coverage
      - naive_rmse
      - naive
      - rows_dropped
      - rows_excluded
      - model
      - version
      - dataset
      title: Evaluation
      description: A version's metrics on a dataset.
    EvaluationRequest:
      properties:
        dataset:
          type: string
          title: Dataset
          description: A dataset's id or name.
          examples:
          - prices
        threshold:
          anyOf:
          - type: number
            exclusiveMaximum: 1.0
            exclusiveMinimum: 0.0
            format: double
          - type: 'null'
          title: Threshold
          description: Of two classes, the probability above which the second, or 1, is answered.
      additionalProperties: false
      type: object
      required:
      - dataset
      title: EvaluationRequest
    FamilyChoice:
      properties:
        concern:
          anyOf:
          - type: boolean
          - type: 'null'
          title: Concern
          description: Whether to act on it; null where it does not apply.
        advice:
          type: string
          title: Advice
        solver:
          anyOf:
          - type: string
          - type: 'null'
          title: Solver
          description: One that would suit the target better.
      type: object
      required:
      - concern
      - advice
      - solver
      title: FamilyChoice
    Figures:
      properties:
        rows:
          type: integer
          title: Rows
          format: int64
        rmse:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Rmse
        mae:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Mae
        bias:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Bias
          description: The mean of actual less predicted.
        coverage:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Coverage
          description: The share of rows inside their 95% prediction interval.
        naive_rmse:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Naive Rmse
          description: 'Of a time series: the naive forecast''s error.'
        log_loss:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Log Loss
        accuracy:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Accuracy
        out_of_range:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Out Of Range
          description: The share of rows outside the training range.
      type: object
      required:
      - rows
      - rmse
      - mae
      - bias
      - coverage
      - naive_rmse
      - log_loss
      - accuracy
      - out_of_range
      title: Figures
      description: Errors on rows that the model had not seen, in the target's own units. What does not apply is
        null.
    FirstRows:
      properties:
        columns:
          items:
            type: string
          type: array
          title: Columns
          description: Those that could be read.
        rows:
          items:
            items:
              anyOf:
              - type: number
                format: double
              - type: string
              - type: boolean
              - type: 'null'
            type: array
          type: array
          title: Rows
          description: Null is missing. Dates and complex numbers are text.
      type: object
      required:
      - columns
      - rows
      title: FirstRows
    FitRequest:
      properties:
        name:
          type: string
          maxLength: 100
          pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]*$
          title: Name
          description: Letters, digits, `_`, `.` and `-`. A name in use gets a new version.
        dataset:
          type: string
          title: Dataset
          description: An id, or a name for the newest upload of that name.
        target:
          anyOf:
          - type: string
          - type: 'null'
          title: Target
          description: The column to predict. Give this or `formula`.
        formula:
          anyOf:
          - type: string
          - type: 'null'
          title: Formula
          description: The target and the terms as in R, such as `log(price) ~ log(area) + ns(year, df=4) + district`.
        where:
          anyOf:
          - type: string
          - type: 'null'
          title: Where
          description: A condition on rows, such as `claims > 0 & region != 'north'`. It holds wherever the model
            learns or is scored.
        features:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Features
          description: By default, every other column that describes a row.
        exclude:
          items:
            type: string
          type: array
          title: Exclude
          description: 'Columns to leave out of the default features. Default: `[]`.'
        solver:
          description: 'Default: `"auto"`.'
          $ref: '#/components/schemas/Solver'
        options:
          $ref: '#/components/schemas/SolverOptions'
        intercept:
          type: boolean
          title: Intercept
          description: 'Default: `true`.'
        degree:
          type: integer
          maximum: 30.0
          minimum: 1.0
          title: Degree
          description: 'Powers of each numeric feature. Default: `1`.'
          format: int64
        interactions:
          type: boolean
          title: Interactions
          description: 'Add the product of each pair of features. Default: `false`.'
        categorical:
          items:
            type: string
          type: array
          title: Categorical
          description: 'Numeric columns to treat as categories. Default: `[]`.'
        absorb:
          items:
            type: string
          type: array
          maxItems: 8
          title: Absorb
          description: 'Columns whose levels each get an effect that is fitted but not listed. For least squares.
            Default: `[]`.'
        time:
          anyOf:
          - type: string
          - items:
              type: string
            type: array
            maxItems: 6
            minItems: 1
          - type: 'null'
          description: 'The column that orders the rows: dates or whole numbers. Or several that make a date, such
            as `["date", "hour"]`. It makes the model a time series, which uses only the `features` that are named.'
        step:
          anyOf:
          - type: string
            pattern: ^(?:([1-9][0-9]{0,3}) ?)?(year|quarter|month|week|day|hour|minute|second|millisecond)s?$
          - type: 'null'
          title: Step
          description: 'With `time`: `hour`, `day`, `week`, `month`, `quarter`, `year`, or such as `15 minutes`.
            By default, from the rows.'
        aggregate:
          anyOf:
          - type: string
            enum:
            - sum
            - mean
            - count
          - type: 'null'
          title: Aggregate
          description: With `time`, makes each step of all its rows. For `sum` and `count`, a step without rows
            is zero. `count` needs no `target`.
        window:
          anyOf:
          - type: integer
            maximum: 1000000000.0
            minimum: 6.0
            format: int64
          - type: 'null'
          title: Window
          description: With `time`, keep only the last so many steps.
        season:
          anyOf:
          - type: integer
            maximum: 10000.0
            minimum: 1.0
            format: int64
          - type: 'null'
          title: Season
          description: With `time`, the steps in a cycle. By default, from the dates' spacing.
        horizon:
          anyOf:
          - type: integer
            maximum: 10000.0
            minimum: 1.0
            format: int64
          - type: 'null'
          title: Horizon
          description: With `time`, the steps ahead for which it is chosen and backtested. The default suits the
            step.
        holidays:
          anyOf:
          - type: string
            maxLength: 40
          - type: 'null'
          title: Holidays
          description: 'With `time` and no formula: a country, or a part of one, whose public holidays have effects.'
          examples:
          - US
          - DE-BY
        group_by:
          items:
            type: string
          type: array
          maxItems: 8
          title: Group By
          description: 'Columns: one fit for each of their combinations, all in one version. Default: `[]`.'
        pool:
          type: boolean
          title: Pool
          description: 'With `group_by`: groups borrow strength from each other, and a new group gets the common
            fit. Default: `false`.'
        weights:
          anyOf:
          - type: string
          - type: 'null'
          title: Weights
          description: A column of row weights, as in R's `lm`.
        standardize:
          type: boolean
          title: Standardize
          description: 'Penalties, steps and distances work on z-scores. Default: `true`.'
        max_correlation:
          anyOf:
          - type: number
            exclusiveMaximum: 1.0
            exclusiveMinimum: 0.0
            format: double
          - type: 'null'
          title: Max Correlation
          description: Of two features correlated above this, drop the later.
        missing:
          description: 'Default: `"drop"`.'
          $ref: '#/components/schemas/MissingPolicy'
        validation:
          anyOf:
          - $ref: '#/components/schemas/Validation'
          - type: 'null'
        promote:
          anyOf:
          - type: boolean
          - type: string
            const: if_better
          - type: 'null'
          description: Whether the new version becomes `live`. By default it does, unless it is plainly no replacement.
      additionalProperties: false
      type: object
      required:
      - name
      - dataset
      title: FitRequest
      examples:
      - dataset: prices
        name: stock
        target: price
    ForecastRequest:
      properties:
        model:
          type: string
          title: Model
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
        interval:
          anyOf:
          - $ref: '#/components/schemas/Interval'
          - type: 'null'
          title: Interval
          description: Bounds on a new observation (`prediction`) or on the mean (`confidence`).
        level:
          type: number
          exclusiveMaximum: 1.0
          exclusiveMinimum: 0.0
          title: Level
          description: 'The coverage of the interval. Default: `0.95`.'
          format: double
        horizon:
          anyOf:
          - type: integer
            minimum: 1.0
            format: int64
          - type: 'null'
          title: Horizon
          description: How many steps ahead. By default, one for each row.
        total:
          type: boolean
          title: Total
          description: 'Add each series'' sum over the steps, with its interval. Default: `false`.'
        explain:
          type: boolean
          title: Explain
          description: 'Add what each input, and the holidays, contribute to each step. Default: `false`.'
        rows:
          items:
            anyOf:
            - $ref: '#/components/schemas/Row'
            - items:
                anyOf:
                - type: number
                  format: double
                - type: string
                - type: boolean
                - type: 'null'
              type: array
          type: array
          title: Rows
          description: 'The inputs of consecutive steps, as for /predict. Rows that name no group stand for every
            group. Default: `[]`.'
        columns:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Columns
      additionalProperties: false
      type: object
      required:
      - model
      title: ForecastRequest
      examples:
      - interval: prediction
        model: stock
        rows:
        - temperature: 31
        - temperature: 28
    Forecasts:
      properties:
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
          format: int64
        groups:
          anyOf:
          - items:
              additionalProperties:
                anyOf:
                - type: string
                - type: boolean
                - type: integer
                  format: int64
                - type: number
                  format: double
              type: object
            type: array
          - type: 'null'
          title: Groups
          description: 'From a grouped model: each forecast''s.'
        times:
          items:
            anyOf:
            - type: string
            - type: integer
              format: int64
          type: array
          title: Times
          description: In order of group and then of time. They are on the series' own clock.
        predictions:
          items:
            type: number
            format: double
          type: array
          title: Predictions
        lower:
          anyOf:
          - items:
              type: number
              format: double
            type: array
          - type: 'null'
          title: Lower
          description: With `interval`.
        upper:
          anyOf:
          - items:
              type: number
              format: double
            type: array
          - type: 'null'
          title: Upper
        totals:
          anyOf:
          - items:
              $ref: '#/components/schemas/Total'
            type: array
          - type: 'null'
          title: Totals
          description: 'With `total`: one for each series.'
        baseline:
          anyOf:
          - items:
              type: number
              format: double
            type: array
          - type: 'null'
          title: Baseline
          description: 'With `explain`: the forecast with usual inputs and no holidays.'
        contributions:
          anyOf:
          - items:
              additionalProperties:
                type: number
                format: double
              type: object
            type: array
          - type: 'null'
          title: Contributions
          description: With `explain`, by input and for `holidays`. With `baseline` they give the forecast.
        warnings:
          items:
            $ref: '#/components/schemas/Notice'
          type: array
          title: Warnings
      type: object
      required:
      - model
      - version
      - times
      - predictions
      - warnings
      title: Forecasts
    Group:
      properties:
        group:
          additionalProperties:
            anyOf:
            - type: string
            - type: boolean
            - type: integer
              format: int64
            - type: number
              format: double
          type: object
          title: Group
          examples:
          - store: north
        metrics:
          $ref: '#/components/schemas/ModelMetrics'
        failure:
          anyOf:
          - $ref: '#/components/schemas/Notice'
          - type: 'null'
          description: Why it has no fit.
        warnings:
          items:
            $ref: '#/components/schemas/Notice'
          type: array
          title: Warnings
          description: Those that its fit would get alone.
      type: object
      required:
      - group
      - metrics
      - failure
      - warnings
      title: Group
    GroupFailure:
      properties:
        group:
          additionalProperties:
            anyOf:
            - type: string
            - type: boolean
            - type: integer
              format: int64
            - type: number
              format: double
          type: object
          title: Group
        code:
          type: string
          title: Code
        reason:
          type: string
          title: Reason
      type: object
      required:
      - group
      - code
      - reason
      title: GroupFailure
    GroupPage:
      properties:
        items:
          items:
            $ref: '#/components/schemas/Group'
          type: array
          title: Items
        next_cursor:
          anyOf:
          - type: string
          - type: 'null'
          title: Next Cursor
          description: Null on the last page.
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
          format: int64
        total:
          type: integer
          title: Total
          description: How many groups match, on all pages.
          format: int64
        withheld:
          type: integer
          title: Withheld
          description: How many of the model's groups have under 5 rows, and so are left out for a `read` key.
          default: 0
          format: int64
      type: object
      required:
      - items
      - next_cursor
      - model
      - version
      - total
      - withheld
      title: GroupPage
    GroupsSummary:
      properties:
        by:
          items:
            type: string
          type: array
          title: By
          description: The key columns, which each row to predict must have beside the features.
        count:
          type: integer
          title: Count
          format: int64
        fitted:
          type: integer
          title: Fitted
          format: int64
        failed:
          type: integer
          title: Failed
          format: int64
        failures:
          items:
            $ref: '#/components/schemas/GroupFailure'
          type: array
          title: Failures
          description: The first 20.
        terms:
          items:
            $ref: '#/components/schemas/TermSummary'
          type: array
          title: Terms
          description: The first 100.
        common:
          anyOf:
          - items:
              $ref: '#/components/schemas/CommonCoefficient'
            type: array
          - type: 'null'
          title: Common
          description: 'With `pool`: what the groups'' coefficients shrink towards, and a new group gets.'
        correlations:
          anyOf:
          - items:
              items:
                anyOf:
                - type: number
                  format: double
                - type: 'null'
              type: array
            type: array
          - type: 'null'
          title: Correlations
          description: 'With `pool`: of those coefficients between groups; null where one has no spread.'
      type: object
      required:
      - by
      - count
      - fitted
      - failed
      - failures
      - terms
      - common
      - correlations
      title: GroupsSummary
      description: /groups and /coefficients list them all.
    Health:
      properties:
        status:
          type: string
          const: ok
          title: Status
      type: object
      required:
      - status
      title: Health
    HorizonMetrics:
      properties:
        rows:
          type: integer
          title: Rows
          format: int64
        rss:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Rss
        mse:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Mse
        rmse:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Rmse
        mae:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Mae
        r2:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: R2
        r2_kind:
          anyOf:
          - type: string
            enum:
            - centred
            - uncentred
          - type: 'null'
          title: R2 Kind
        adjusted_r2:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Adjusted R2
        within_r2:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Within R2
          description: 'With `absorb`: of what the effects alone would leave.'
        sigma:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Sigma
        df_residual:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Df Residual
        f_statistic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: F Statistic
        f_p_value:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: F P Value
        deviance:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Deviance
          description: 'Of a likelihood fit: the weighted sum over these rows.'
        null_deviance:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Null Deviance
          description: With the intercept and the offset alone.
        dispersion:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Dispersion
          description: Pearson's χ² over `df_residual`; 1 for a classifier.
        aic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Aic
        bic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Bic
        accuracy:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Accuracy
        log_loss:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Log Loss
        auc:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Auc
        precision:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Precision
          description: 'Of two classes: the share right when it says the second.'
        recall:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Recall
          description: The share of the second class that it finds.
        brier:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Brier
          description: The mean squared error of that class's probability.
        confusion_matrix:
          anyOf:
          - $ref: '#/components/schemas/ConfusionMatrix'
          - type: 'null'
        coverage:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Coverage
          description: The share of rows inside their 95% prediction interval.
        naive_rmse:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Naive Rmse
          description: 'Of a time series: the better naive forecast''s `rmse`.'
        naive:
          anyOf:
          - type: string
            enum:
            - plain
            - seasonal
            - mixed
          - type: 'null'
          title: Naive
          description: 'Which that is: the last value, the one a season before, or it differs by group.'
        steps:
          type: integer
          title: Steps
          description: 'The furthest step that was scored: the `horizon`, or less in a short series.'
          format: int64
      type: object
      required:
      - rows
      - rss
      - mse
      - rmse
      - mae
      - r2
      - r2_kind
      - adjusted_r2
      - within_r2
      - sigma
      - df_residual
      - f_statistic
      - f_p_value
      - deviance
      - null_deviance
      - dispersion
      - aic
      - bic
      - accuracy
      - log_loss
      - auc
      - precision
      - recall
      - brier
      - confusion_matrix
      - coverage
      - naive_rmse
      - naive
      - steps
      title: HorizonMetrics
      description: A time series' backtest over all steps up to its horizon. /backtest lists the rows.
    ImportRequest:
      additionalProperties: false
      description: Give `target` and `coefficients`, or send a `json` export as it is.
      examples:
      - coefficients:
          temperature: 1.2
        intercept: -2.3
        name: stock
        target: price
      properties:
        name:
          description: Letters, digits, `_`, `.` and `-`. A name in use gets a new version.
          maxLength: 100
          pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]*$
          title: Name
          type: string
        target:
          anyOf:
          - minLength: 1
            type: string
          - type: 'null'
          title: Target
        intercept:
          anyOf:
          - type: number
            format: double
          - type: string
          - type: 'null'
        coefficients:
          anyOf:
          - $ref: '#/components/schemas/Slopes'
          - type: 'null'
          description: By feature. Complex numbers are text.
          title: Coefficients
        format_version:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          description: From an export.
          title: Format Version
        model:
          anyOf:
          - additionalProperties: true
            type: object
          - type: 'null'
          description: From an export.
          title: Model
        promote:
          description: 'Whether the new version becomes `live`. Default: `true`.'
          title: Promote
          type: boolean
      required:
      - name
      title: ImportRequest
      type: object
    Importance:
      properties:
        feature:
          type: string
          title: Feature
        importance:
          type: number
          title: Importance
          description: The standard deviation of its contribution, on the link's scale.
          format: double
      type: object
      required:
      - feature
      - importance
      title: Importance
    InferenceError:
      title: InferenceError
      type: object
      properties:
        error:
          type: string
      required:
      - error
    InferenceNotes:
      properties:
        warnings:
          type: string
          title: Warnings
          description: 'A line for each, as `code: message`.'
      type: object
      required:
      - warnings
      title: InferenceNotes
    InferenceOptions:
      properties:
        interval:
          anyOf:
          - $ref: '#/components/schemas/Interval'
          - type: 'null'
          title: Interval
          description: Adds the outputs `lower` and `upper`.
        level:
          type: number
          exclusiveMaximum: 1.0
          exclusiveMinimum: 0.0
          title: Level
          description: 'The coverage of the interval. Default: `0.95`.'
          format: double
      type: object
      title: InferenceOptions
    InferenceRequest:
      properties:
        id:
          anyOf:
          - type: string
          - type: 'null'
          title: Id
        inputs:
          items:
            $ref: '#/components/schemas/Tensor'
          type: array
          title: Inputs
          description: One tensor of shape [rows, features], or one named for each feature.
        outputs:
          anyOf:
          - items:
              $ref: '#/components/schemas/RequestedOutput'
            type: array
          - type: 'null'
          title: Outputs
        parameters:
          anyOf:
          - $ref: '#/components/schemas/InferenceOptions'
          - type: 'null'
      type: object
      required:
      - inputs
      title: InferenceRequest
      examples:
      - inputs:
        - data:
          - 31
          - 12.5
          datatype: FP64
          name: temperature
          shape:
          - 2
    InferenceResponse:
      properties:
        model_name:
          type: string
          title: Model Name
        model_version:
          type: string
          title: Model Version
        id:
          anyOf:
          - type: string
          - type: 'null'
          title: Id
        outputs:
          items:
            $ref: '#/components/schemas/Tensor'
          type: array
          title: Outputs
        parameters:
          anyOf:
          - $ref: '#/components/schemas/InferenceNotes'
          - type: 'null'
      type: object
      required:
      - model_name
      - model_version
      - outputs
      title: InferenceResponse
    Influence:
      properties:
        concern:
          anyOf:
          - type: boolean
          - type: 'null'
          title: Concern
          description: Whether to act on it; null where it does not apply.
        advice:
          type: string
          title: Advice
        rows:
          items:
            $ref: '#/components/schemas/InfluentialRow'
          type: array
          title: Rows
          default: []
      type: object
      required:
      - concern
      - advice
      - rows
      title: Influence
    InfluentialRow:
      properties:
        row:
          type: integer
          title: Row
          description: Among the dataset's data rows, from 1.
          format: int64
        residual:
          type: number
          title: Residual
          format: double
        leverage:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Leverage
        studentized_residual:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Studentized Residual
          description: Against the scale of the other rows.
        cooks_distance:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Cooks Distance
      type: object
      required:
      - row
      - residual
      - leverage
      - studentized_residual
      - cooks_distance
      title: InfluentialRow
    Interval:
      type: string
      enum:
      - prediction
      - confidence
    Job:
      properties:
        id:
          type: string
          title: Id
        kind:
          type: string
          enum:
          - fit
          - update
          title: Kind
        status:
          $ref: '#/components/schemas/JobStatus'
        progress:
          type: number
          maximum: 1.0
          minimum: 0.0
          title: Progress
          description: The share of `stage` that is done; 0 where that is not known, 1 once the job has succeeded.
          format: double
        stage:
          anyOf:
          - type: string
          - type: 'null'
          title: Stage
          description: What a running job is doing.
          examples:
          - fold 2 of 5
        model:
          type: string
          title: Model
          examples:
          - stock
        version:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: Version
          description: The version that it made.
        promoted:
          anyOf:
          - type: boolean
          - type: 'null'
          title: Promoted
          description: Whether that version took the alias; null until the job has ended.
        warnings:
          items:
            $ref: '#/components/schemas/Notice'
          type: array
          title: Warnings
          description: That version's warnings.
        dataset:
          anyOf:
          - type: string
          - type: 'null'
          title: Dataset
          description: The id of the dataset that a fit reads.
        error:
          anyOf:
          - $ref: '#/components/schemas/JobError'
          - type: 'null'
        attempts:
          type: integer
          title: Attempts
          description: How often it has been started.
          format: int64
        created_at:
          type: string
          format: date-time
          title: Created At
        started_at:
          anyOf:
          - type: string
            format: date-time
          - type: 'null'
          title: Started At
        ended_at:
          anyOf:
          - type: string
            format: date-time
          - type: 'null'
          title: Ended At
      type: object
      required:
      - id
      - kind
      - status
      - progress
      - stage
      - model
      - version
      - promoted
      - warnings
      - dataset
      - error
      - attempts
      - created_at
      - started_at
      - ended_at
      title: Job
      description: A fit or an update that runs in the background.
    JobError:
      properties:
        code:
          type: string
          title: Code
        detail:
          type: string
          title: Detail
      type: object
      required:
      - code
      - detail
      title: JobError
    JobPage:
      properties:
        items:
          items:
            $ref: '#/components/schemas/Job'
          type: array
          title: Items
        next_cursor:
          anyOf:
          - type: string
          - type: 'null'
          title: Next Cursor
          description: Null on the last page.
      type: object
      required:
      - items
      - next_cursor
      title: JobPage
    JobStatus:
      type: string
      enum:
      - queued
      - running
      - succeeded
      - failed
      - cancelled
    LevelCount:
      properties:
        level:
          type: string
          title: Level
        count:
          type: integer
          title: Count
          format: int64
      type: object
      required:
      - level
      - count
      title: LevelCount
    Linearity:
      properties:
        concern:
          anyOf:
          - type: boolean
          - type: 'null'
          title: Concern
          description: Whether to act on it; null where it does not apply.
        advice:
          type: string
          title: Advice
        terms:
          items:
            type: string
          type: array
          title: Terms
          description: Those with which the residuals bend, the strongest first.
          default: []
      type: object
      required:
      - concern
      - advice
      - terms
      title: Linearity
    ListedCoefficient:
      properties:
        term:
          type: string
          title: Term
        label:
          anyOf:
          - type: string
          - type: 'null'
          title: Label
          description: The class, in a model of more than two classes.
        estimate:
          anyOf:
          - type: number
            format: double
          - type: string
          - type: 'null'
          description: Null for a term that depends on earlier ones.
        std_error:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Std Error
        statistic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Statistic
        p_value:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: P Value
        lower:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Lower
        upper:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Upper
        group:
          anyOf:
          - additionalProperties:
              anyOf:
              - type: string
              - type: boolean
              - type: integer
                format: int64
              - type: number
                format: double
            type: object
          - type: 'null'
          title: Group
          description: Only in a model with `group_by`.
      type: object
      required:
      - term
      - label
      - estimate
      - std_error
      - statistic
      - p_value
      - lower
      - upper
      title: ListedCoefficient
    LossHistory:
      properties:
        iterations:
          items:
            type: integer
            format: int64
          type: array
          title: Iterations
        loss:
          items:
            type: number
            format: double
          type: array
          title: Loss
      type: object
      required:
      - iterations
      - loss
      title: LossHistory
      description: Long runs are thinned; `iterations` says which steps were kept.
    Metrics:
      properties:
        rows:
          type: integer
          title: Rows
          format: int64
        rss:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Rss
        mse:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Mse
        rmse:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Rmse
        mae:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Mae
        r2:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: R2
        r2_kind:
          anyOf:
          - type: string
            enum:
            - centred
            - uncentred
          - type: 'null'
          title: R2 Kind
        adjusted_r2:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Adjusted R2
        within_r2:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Within R2
          description: 'With `absorb`: of what the effects alone would leave.'
        sigma:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Sigma
        df_residual:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Df Residual
        f_statistic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: F Statistic
        f_p_value:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: F P Value
        deviance:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Deviance
          description: 'Of a likelihood fit: the weighted sum over these rows.'
        null_deviance:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Null Deviance
          description: With the intercept and the offset alone.
        dispersion:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Dispersion
          description: Pearson's χ² over `df_residual`; 1 for a classifier.
        aic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Aic
        bic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Bic
        accuracy:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Accuracy
        log_loss:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Log Loss
        auc:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Auc
        precision:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Precision
          description: 'Of two classes: the share right when it says the second.'
        recall:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Recall
          description: The share of the second class that it finds.
        brier:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Brier
          description: The mean squared error of that class's probability.
        confusion_matrix:
          anyOf:
          - $ref: '#/components/schemas/ConfusionMatrix'
          - type: 'null'
        coverage:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Coverage
          description: The share of rows inside their 95% prediction interval.
        naive_rmse:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Naive Rmse
          description: 'Of a time series: the better naive forecast''s `rmse`.'
        naive:
          anyOf:
          - type: string
            enum:
            - plain
            - seasonal
            - mixed
          - type: 'null'
          title: Naive
          description: 'Which that is: the last value, the one a season before, or it differs by group.'
      type: object
      required:
      - rows
      - rss
      - mse
      - rmse
      - mae
      - r2
      - r2_kind
      - adjusted_r2
      - within_r2
      - sigma
      - df_residual
      - f_statistic
      - f_p_value
      - deviance
      - null_deviance
      - dispersion
      - aic
      - bic
      - accuracy
      - log_loss
      - auc
      - precision
      - recall
      - brier
      - confusion_matrix
      - coverage
      - naive_rmse
      - naive
      title: Metrics
      description: A figure that is undefined, or not valid for the solver, is null.
    MissingPolicy:
      type: string
      enum:
      - drop
      - impute
      - error
    ModelAnova:
      properties:
        test:
          type: string
          enum:
          - F
          - chi_squared
          title: Test
        df_residual:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Df Residual
          description: The denominator's degrees of freedom in an F test.
        items:
          items:
            $ref: '#/components/schemas/TermTest'
          type: array
          title: Items
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
          format: int64
      type: object
      required:
      - test
      - df_residual
      - items
      - model
      - version
      title: ModelAnova
    ModelDiagnostics:
      properties:
        rows:
          type: integer
          title: Rows
          description: The rows that the model was fitted on.
          format: int64
        condition_number:
          $ref: '#/components/schemas/ConditionNumber'
        variance_inflation:
          $ref: '#/components/schemas/VarianceInflation'
        normality:
          $ref: '#/components/schemas/Normality'
        breusch_pagan:
          $ref: '#/components/schemas/BreuschPagan'
        durbin_watson:
          $ref: '#/components/schemas/DurbinWatson'
        influence:
          $ref: '#/components/schemas/Influence'
        family:
          $ref: '#/components/schemas/FamilyChoice'
        linearity:
          $ref: '#/components/schemas/Linearity'
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
          format: int64
      type: object
      required:
      - rows
      - condition_number
      - variance_inflation
      - normality
      - breusch_pagan
      - durbin_watson
      - influence
      - family
      - linearity
      - model
      - version
      title: ModelDiagnostics
    ModelEffects:
      properties:
        items:
          items:
            $ref: '#/components/schemas/Effect'
          type: array
          title: Items
        rows_dropped:
          type: integer
          title: Rows Dropped
          description: 'Rows that do not count: a value is missing, or their group has no fit.'
          format: int64
        withheld:
          type: integer
          title: Withheld
          description: How many groups of `by` are left out for a `read` key, as of under 5 rows.
          format: int64
        warnings:
          items:
            $ref: '#/components/schemas/Notice'
          type: array
          title: Warnings
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
          format: int64
      type: object
      required:
      - items
      - rows_dropped
      - withheld
      - warnings
      - model
      - version
      title: ModelEffects
    ModelMetadata:
      properties:
        name:
          type: string
          title: Name
        versions:
          items:
            type: string
          type: array
          title: Versions
          description: Newest first; at most 1,000.
        platform:
          type: string
          title: Platform
        inputs:
          items:
            $ref: '#/components/schemas/TensorMetadata'
          type: array
          title: Inputs
          description: One for each feature, in the order of a single tensor's columns.
        outputs:
          items:
            $ref: '#/components/schemas/TensorMetadata'
          type: array
          title: Outputs
        classes:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Classes
          description: From a classifier, in the order of `predict_proba`'s columns.
      type: object
      required:
      - name
      - versions
      - platform
      - inputs
      - outputs
      - classes
      title: ModelMetadata
    ModelMetrics:
      properties:
        train:
          anyOf:
          - $ref: '#/components/schemas/Metrics'
          - type: 'null'
          description: Null for coefficients imported by hand.
        test:
          anyOf:
          - $ref: '#/components/schemas/Metrics'
          - type: 'null'
        horizon:
          anyOf:
          - $ref: '#/components/schemas/HorizonMetrics'
          - type: 'null'
        ungrouped:
          anyOf:
          - $ref: '#/components/schemas/Metrics'
          - type: 'null'
          description: 'With `group_by` and validation: `test` for one model of all the groups'' rows.'
      type: object
      title: ModelMetrics
      required:
      - train
      - test
      - horizon
      - ungrouped
    ModelPage:
      properties:
        items:
          items:
            $ref: '#/components/schemas/ModelSummary'
          type: array
          title: Items
        next_cursor:
          anyOf:
          - type: string
          - type: 'null'
          title: Next Cursor
          description: Null on the last page.
      type: object
      required:
      - items
      - next_cursor
      title: ModelPage
    ModelReady:
      properties:
        name:
          type: string
          title: Name
        ready:
          type: boolean
          title: Ready
      type: object
      required:
      - name
      - ready
      title: ModelReady
    ModelSolution:
      properties:
        estimate:
          anyOf:
          - type: number
            format: double
          - type: string
          description: A date is text.
        lower:
          anyOf:
          - type: number
            format: double
          - type: string
          - type: 'null'
          description: Null if the model has no intervals, or they set no bound on this side.
        upper:
          anyOf:
          - type: number
            format: double
          - type: string
          - type: 'null'
        interval:
          anyOf:
          - $ref: '#/components/schemas/Interval'
          - type: 'null'
          title: Interval
          description: The one that was inverted.
        warnings:
          items:
            $ref: '#/components/schemas/Notice'
          type: array
          title: Warnings
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
          format: int64
      type: object
      required:
      - estimate
      - lower
      - upper
      - interval
      - warnings
      - model
      - version
      title: ModelSolution
    ModelSummary:
      properties:
        name:
          type: string
          title: Name
          examples:
          - stock
        latest_version:
          type: integer
          title: Latest Version
          format: int64
        versions:
          type: integer
          title: Versions
          description: How many versions it has.
          format: int64
        aliases:
          additionalProperties:
            type: integer
            format: int64
          type: object
          title: Aliases
          examples:
          - live: 3
        updated_at:
          type: string
          format: date-time
          title: Updated At
          description: When its latest version was made.
      type: object
      required:
      - name
      - latest_version
      - versions
      - aliases
      - updated_at
      title: ModelSummary
    ModelVersion:
      properties:
        name:
          type: string
          title: Name
          examples:
          - stock
        version:
          type: integer
          title: Version
          format: int64
        aliases:
          items:
            type: string
          type: array
          title: Aliases
          description: The aliases that point to this version.
          examples:
          - - live
        origin:
          type: string
          enum:
          - fit
          - update
          - import
          title: Origin
        solver:
          type: string
          title: Solver
          description: The solver that ran; for `auto`, the route that it took.
        target:
          type: string
          title: Target
        dataset:
          anyOf:
          - type: string
          - type: 'null'
          title: Dataset
          description: The id of the dataset that it was fitted on.
        parent:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: Parent
          description: The version that an update went on from.
        job:
          anyOf:
          - type: string
          - type: 'null'
          title: Job
          description: The id of the job that made it.
        created_at:
          type: string
          format: date-time
          title: Created At
        task:
          default: regression
          $ref: '#/components/schemas/Task'
        formula:
          anyOf:
          - type: string
          - type: 'null'
          title: Formula
        where:
          anyOf:
          - type: string
          - type: 'null'
          title: Where
        equation:
          anyOf:
          - type: string
          - type: 'null'
          title: Equation
          description: 'Of a time series with no formula: what was chosen, rounded.'
        time:
          anyOf:
          - $ref: '#/components/schemas/TimeAxis'
          - type: 'null'
        features:
          items:
            type: string
          type: array
          title: Features
        absorbed:
          additionalProperties:
            type: integer
            format: int64
          type: object
          title: Absorbed
          description: The features that are absorbed, and their levels.
          default: {}
        classes:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Classes
        options:
          additionalProperties: true
          type: object
          title: Options
          description: The solver's options, as used or chosen.
          default: {}
        coefficients:
          items:
            $ref: '#/components/schemas/Coefficient'
          type: array
          title: Coefficients
        smooths:
          items:
            $ref: '#/components/schemas/SmoothEffect'
          type: array
          title: Smooths
          description: In place of their coefficients; the largest first.
          default: []
        importance:
          items:
            $ref: '#/components/schemas/Importance'
          type: array
          title: Importance
          description: 'With `smooths`: the features, by how much they move the prediction.'
          default: []
        groups:
          anyOf:
          - $ref: '#/components/schemas/GroupsSummary'
          - type: 'null'
          description: With `group_by`, in place of `coefficients`.
        metrics:
          $ref: '#/components/schemas/ModelMetrics'
        fitted_on:
          anyOf:
          - type: string
            enum:
            - all_rows
            - training_rows
          - type: 'null'
          title: Fitted On
          description: Which of the dataset's usable rows gave the final coefficients.
        rows_dropped:
          type: integer
          title: Rows Dropped
          default: 0
          format: int64
        rows_excluded:
          type: integer
          title: Rows Excluded
          description: Rows that `where` left out. They are not among those dropped.
          default: 0
          format: int64
        dropped_features:
          items:
            $ref: '#/components/schemas/DroppedFeature'
          type: array
          title: Dropped Features
          default: []
        imputed:
          additionalProperties:
            anyOf:
            - type: number
              format: double
            - type: string
          type: object
          title: Imputed
          description: What stands in for a missing value.
          default: {}
        iterations:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: Iterations
        loss_history:
          anyOf:
          - $ref: '#/components/schemas/LossHistory'
          - type: 'null'
        comparison:
          anyOf:
          - $ref: '#/components/schemas/Comparison'
          - type: 'null'
        warnings:
          items:
            $ref: '#/components/schemas/Notice'
          type: array
          title: Warnings
          default: []
        request:
          anyOf:
          - additionalProperties: true
            type: object
          - type: 'null'
          title: Request
          description: The fields that the fit or update was asked with.
      type: object
      required:
      - name
      - version
      - aliases
      - origin
      - solver
      - target
      - dataset
      - parent
      - job
      - created_at
      - task
      - formula
      - where
      - equation
      - time
      - features
      - absorbed
      - classes
      - options
      - coefficients
      - smooths
      - importance
      - groups
      - metrics
      - fitted_on
      - rows_dropped
      - rows_excluded
      - dropped_features
      - imputed
      - iterations
      - loss_history
      - comparison
      - warnings
      - request
      title: ModelVersion
      description: One version of a model. Only its aliases ever change.
    Normality:
      properties:
        concern:
          anyOf:
          - type: boolean
          - type: 'null'
          title: Concern
          description: Whether to act on it; null where it does not apply.
        advice:
          type: string
          title: Advice
        statistic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Statistic
          description: Jarque-Bera.
        p_value:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: P Value
        skewness:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Skewness
        kurtosis:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Kurtosis
          description: 3 for a normal distribution.
      type: object
      required:
      - concern
      - advice
      - statistic
      - p_value
      - skewness
      - kurtosis
      title: Normality
    Notice:
      properties:
        code:
          type: string
          title: Code
        message:
          type: string
          title: Message
      type: object
      required:
      - code
      - message
      title: Notice
      description: A warning that accompanies a result.
    Performance:
      properties:
        recent:
          anyOf:
          - $ref: '#/components/schemas/Figures'
          - type: 'null'
          description: The latest records since the fit, as far back as makes 100 rows.
        expected_rmse:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Expected Rmse
        expected_log_loss:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Expected Log Loss
        expected_accuracy:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Expected Accuracy
        stale:
          type: boolean
          title: Stale
        reason:
          type: string
          title: Reason
          description: The verdict in words.
        worst_groups:
          items:
            $ref: '#/components/schemas/WorstGroup'
          type: array
          title: Worst Groups
          description: The groups that do clearly worse than expected, worst first.
        items:
          items:
            $ref: '#/components/schemas/PerformanceRecord'
          type: array
          title: Items
        next_cursor:
          anyOf:
          - type: string
          - type: 'null'
          title: Next Cursor
          description: Null on the last page.
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
          description: The version that the verdict is about.
          format: int64
      type: object
      required:
      - recent
      - expected_rmse
      - expected_log_loss
      - expected_accuracy
      - stale
      - reason
      - worst_groups
      - items
      - next_cursor
      - model
      - version
      title: Performance
      description: A version's verdict, and the records of all the model's versions, newest first.
    PerformanceRecord:
      properties:
        rows:
          type: integer
          title: Rows
          format: int64
        rmse:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Rmse
        mae:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Mae
        bias:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Bias
          description: The mean of actual less predicted.
        coverage:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Coverage
          description: The share of rows inside their 95% prediction interval.
        naive_rmse:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Naive Rmse
          description: 'Of a time series: the naive forecast''s error.'
        log_loss:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Log Loss
        accuracy:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Accuracy
        out_of_range:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Out Of Range
          description: The share of rows outside the training range.
        id:
          type: integer
          title: Id
          format: int64
        at:
          type: string
          format: date-time
          title: At
          description: When the rows were scored.
        model:
          type: string
          title: Model
          examples:
          - stock
        version:
          type: integer
          title: Version
          description: The version that predicted them.
          format: int64
        source:
          type: string
          enum:
          - actuals
          - observations
          title: Source
        rows_dropped:
          type: integer
          title: Rows Dropped
          description: 'Rows not scored: a value is missing, or the version has no answer for them.'
          format: int64
        rows_excluded:
          type: integer
          title: Rows Excluded
          description: Rows that the model's `where` left out. They are not among those dropped.
          format: int64
        stale:
          type: boolean
          title: Stale
          description: The version's verdict after these rows.
      type: object
      required:
      - rows
      - rmse
      - mae
      - bias
      - coverage
      - naive_rmse
      - log_loss
      - accuracy
      - out_of_range
      - id
      - at
      - model
      - version
      - source
      - rows_dropped
      - rows_excluded
      - stale
      title: PerformanceRecord
      description: How a version did on one table of new rows.
    PredictRequest:
      properties:
        model:
          type: string
          title: Model
          description: '`stock` for the live version, `stock@3` or `stock@staging`.'
          examples:
          - stock
        interval:
          anyOf:
          - $ref: '#/components/schemas/Interval'
          - type: 'null'
          title: Interval
          description: Bounds on a new observation (`prediction`) or on the mean (`confidence`).
        level:
          type: number
          exclusiveMaximum: 1.0
          exclusiveMinimum: 0.0
          title: Level
          description: 'The coverage of the interval. Default: `0.95`.'
          format: double
        explain:
          type: boolean
          title: Explain
          description: 'Add each feature''s contribution. Default: `false`.'
        estimate:
          type: string
          enum:
          - median
          - mean
          title: Estimate
          description: 'Under a transformed target, which of the two to answer. Default: `"median"`.'
        threshold:
          anyOf:
          - type: number
            exclusiveMaximum: 1.0
            exclusiveMinimum: 0.0
            format: double
          - type: 'null'
          title: Threshold
          description: Of two classes, the probability above which the second, or 1, is answered.
        rows:
          items:
            anyOf:
            - $ref: '#/components/schemas/Row'
            - items:
                anyOf:
                - type: number
                  format: double
                - type: string
                - type: boolean
                - type: 'null'
              type: array
          type: array
          title: Rows
          description: Objects of feature names and values, or arrays in the order of `columns`. Other keys are
            ignored.
        columns:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Columns
      additionalProperties: false
      type: object
      required:
      - model
      - rows
      title: PredictRequest
      examples:
      - interval: prediction
        model: stock
        rows:
        - temperature: 31
      - columns:
        - temperature
        model: stock
        rows:
        - - 31
        - - 12.5
    Predictions:
      properties:
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
          format: int64
        times:
          anyOf:
          - items:
              anyOf:
              - type: string
              - type: integer
                format: int64
            type: array
          - type: 'null'
          title: Times
          description: 'From a time series: the step that each is for.'
        predictions:
          items:
            anyOf:
            - type: number
              format: double
            - type: string
          type: array
          title: Predictions
          description: Numbers. Class labels and complex numbers are text.
        probabilities:
          anyOf:
          - items:
              additionalProperties:
                type: number
                format: double
              type: object
            type: array
          - type: 'null'
          title: Probabilities
          description: From a classifier, by label.
        lower:
          anyOf:
          - items:
              type: number
              format: double
            type: array
          - type: 'null'
          title: Lower
          description: With `interval`. From a classifier, a bound on the second class's probability.
        upper:
          anyOf:
          - items:
              type: number
              format: double
            type: array
          - type: 'null'
          title: Upper
        baseline:
          anyOf:
          - items:
              anyOf:
              - type: number
                format: double
              - type: string
            type: array
          - type: 'null'
          title: Baseline
          description: 'With `explain`: the prediction for an average training row.'
        contributions:
          anyOf:
          - items:
              additionalProperties:
                anyOf:
                - type: number
                  format: double
                - type: string
              type: object
            type: array
          - type: 'null'
          title: Contributions
          description: With `explain`, by feature. They add up with `baseline` to the prediction, or to its log
            odds.
        warnings:
          items:
            $ref: '#/components/schemas/Notice'
          type: array
          title: Warnings
      type: object
      required:
      - model
      - version
      - predictions
      - warnings
      title: Predictions
    Problem:
      description: An error, as RFC 9457 lays it out.
      properties:
        title:
          examples:
          - Not Found
          title: Title
          type: string
        status:
          examples:
          - 404
          title: Status
          type: integer
          format: int64
        code:
          description: Stable, for programs to act on.
          examples:
          - model_not_found
          title: Code
          type: string
        detail:
          description: What is wrong, where, and what to do.
          examples:
          - There is no model 'stock'. GET /models lists them.
          title: Detail
          type: string
        request_id:
          description: Finds the request in the server's log.
          title: Request Id
          type: string
        job:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          description: The id of the job that ended this way.
          title: Job
      required:
      - title
      - status
      - code
      - detail
      - request_id
      title: Problem
      type: object
    Range:
      properties:
        minimum:
          type: number
          title: Minimum
          format: double
        maximum:
          type: number
          title: Maximum
          format: double
        mean:
          type: number
          title: Mean
          format: double
      type: object
      required:
      - minimum
      - maximum
      - mean
      title: Range
    Reading:
      properties:
        format:
          type: string
          enum:
          - csv
          - json
          - jsonl
          - parquet
          - arrow
          - xlsx
          - xls
          - ods
          title: Format
        gzip:
          type: boolean
          title: Gzip
          default: false
        packing:
          anyOf:
          - items:
              type: string
              enum:
              - gzip
              - zstd
              - zip
            type: array
          - type: 'null'
          title: Packing
          description: What the table was compressed or archived in, outermost first.
        charset:
          anyOf:
          - type: string
          - type: 'null'
          title: Charset
        delimiter:
          anyOf:
          - type: string
          - type: 'null'
          title: Delimiter
        header_row:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: Header Row
        sheet:
          anyOf:
          - type: string
          - type: 'null'
          title: Sheet
        timezone:
          anyOf:
          - type: string
          - type: 'null'
          title: Timezone
          description: The request's, which also holds for a time in parts.
        path:
          anyOf:
          - type: string
          - type: 'null'
          title: Path
          description: Where its files are, if it was registered in place.
      type: object
      required:
      - format
      - gzip
      - packing
      - charset
      - delimiter
      - header_row
      - sheet
      - timezone
      - path
      title: Reading
      description: How a file was read. What does not apply to its format is null.
    RefitRequest:
      properties:
        dataset:
          anyOf:
          - type: string
          - type: 'null'
          title: Dataset
          description: An id or a name. By default, the newest upload with the name of the fit's dataset.
        promote:
          anyOf:
          - type: boolean
          - type: string
            const: if_better
          - type: 'null'
          description: As in a fit. By default the request's own, but a live version's `false` is dropped.
      additionalProperties: false
      type: object
      title: RefitRequest
    RegistrationRequest:
      properties:
        path:
          type: string
          maxLength: 1000
          minLength: 1
          title: Path
          description: 'A Parquet file or a folder of them: an absolute path on the server, or an `s3://` URL.'
          examples:
          - s3://warehouse/prices/
        name:
          anyOf:
          - type: string
          - type: 'null'
          title: Name
          description: 'Up to 200 characters, with no slash. Default: the id.'
          examples:
          - prices
        types:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Types
          description: Column types, such as `zip:category,day:datetime`.
        missing_values:
          anyOf:
          - items:
              type: string
            type: array
            maxItems: 100
          - type: 'null'
          title: Missing Values
          description: Spellings of a missing value, in place of the usual ones. An empty cell always is one.
        decimal:
          anyOf:
          - $ref: '#/components/schemas/DecimalMark'
          - type: 'null'
          title: Decimal
          description: The decimal mark.
        date_format:
          anyOf:
          - type: string
            maxLength: 100
          - type: 'null'
          title: Date Format
          description: '`dmy`, `mdy`, `ymd`, `serial`, `unix`, `unix_ms`, or a pattern such as `%d/%m/%Y`.'
        timezone:
          anyOf:
          - type: string
            maxLength: 100
          - type: 'null'
          title: Timezone
          description: 'Such as `Europe/Berlin`: the zone of times without an offset, and the clock that calendars
            follow. `local` takes each time as its own clock showed it. Default: by the offsets, or else UTC.'
      additionalProperties: false
      type: object
      required:
      - path
      title: RegistrationRequest
    RequestedOutput:
      properties:
        name:
          type: string
          title: Name
          examples:
          - predict
      type: object
      required:
      - name
      title: RequestedOutput
    Row:
      type: object
      additionalProperties: true
      allOf:
      - type: object
        additionalProperties: true
    Scenario:
      type: object
      additionalProperties: true
      allOf:
      - type: object
        additionalProperties: true
    ScenarioRequest:
      properties:
        dataset:
          anyOf:
          - type: string
          - type: 'null'
          title: Dataset
          description: 'An id or a name. Default: the rows that were fitted.'
        where:
          anyOf:
          - type: string
          - type: 'null'
          title: Where
          description: A condition on the rows, as in a fit.
        by:
          items:
            type: string
          type: array
          maxItems: 8
          title: By
          description: 'An item for each combination of these columns'' values. Default: `[]`.'
        weighted:
          type: boolean
          title: Weighted
          description: 'Count each row by the model''s `weights`, rather than once. Default: `false`.'
        level:
          type: number
          exclusiveMaximum: 1.0
          exclusiveMinimum: 0.0
          title: Level
          description: 'The coverage of `lower` and `upper`. Default: `0.95`.'
          format: double
        set:
          description: 'Values that every row is given, such as `{"treated": 1}`. Default: `{}`.'
          $ref: '#/components/schemas/Scenario'
        versus:
          anyOf:
          - $ref: '#/components/schemas/Scenario'
          - type: string
            const: actual
          - type: 'null'
          description: 'What to subtract: the prediction with other values, as in `set`, or `"actual"`.'
        sum:
          type: boolean
          title: Sum
          description: 'The total over the rows, in place of their mean. Default: `false`.'
        interval:
          description: '`prediction` adds the rows'' own noise. Default: `"confidence"`.'
          $ref: '#/components/schemas/Interval'
      additionalProperties: false
      type: object
      title: ScenarioRequest
      examples:
      - {}
    ServerLive:
      properties:
        live:
          type: boolean
          title: Live
      type: object
      required:
      - live
      title: ServerLive
    ServerMetadata:
      properties:
        name:
          type: string
          title: Name
        version:
          type: string
          title: Version
        extensions:
          items:
            type: string
          type: array
          title: Extensions
      type: object
      required:
      - name
      - version
      - extensions
      title: ServerMetadata
    ServerReady:
      properties:
        ready:
          type: boolean
          title: Ready
      type: object
      required:
      - ready
      title: ServerReady
    Slopes:
      type: object
      additionalProperties:
        anyOf:
        - type: number
          format: double
        - type: string
      minProperties: 1
    SmoothEffect:
      properties:
        term:
          type: string
          title: Term
        features:
          items:
            type: string
          type: array
          title: Features
        kind:
          type: string
          enum:
          - none
          - straight
          - curve
          - levels
          - pair
          title: Kind
          description: '`none` has faded out.'
        importance:
          type: number
          title: Importance
          description: Its standard deviation over the training rows, on the link's scale.
          format: double
        edf:
          type: number
          title: Edf
          description: Its effective degrees of freedom.
          format: double
        df:
          type: number
          title: Df
          description: Those of its test.
          format: double
        statistic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Statistic
          description: F or χ², as in /anova, that it is zero everywhere. Null for a pair.
        p_value:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: P Value
      type: object
      required:
      - term
      - features
      - kind
      - importance
      - edf
      - df
      - statistic
      - p_value
      title: SmoothEffect
      description: A curve, a category's shrunk levels, or a pair. The `effect` plot draws it.
    SolveRequest:
      properties:
        for:
          type: string
          title: For
          description: The number or date to solve for.
        target:
          type: number
          title: Target
          description: The prediction; of two classes, the second's probability.
          format: double
        row:
          additionalProperties:
            anyOf:
            - type: number
              format: double
            - type: string
            - type: boolean
            - type: 'null'
          type: object
          title: Row
          description: 'The other features, and any keys. Default: `{}`.'
        interval:
          anyOf:
          - $ref: '#/components/schemas/Interval'
          - type: 'null'
          title: Interval
          description: '`prediction` for one reading (the default, if the model has it) or `confidence` for a mean.'
        level:
          type: number
          exclusiveMaximum: 1.0
          exclusiveMinimum: 0.0
          title: Level
          description: 'Default: `0.95`.'
          format: double
        estimate:
          type: string
          enum:
          - median
          - mean
          title: Estimate
          description: 'Under a transformed target, which of the two to answer. Default: `"median"`.'
      additionalProperties: false
      type: object
      required:
      - for
      - target
      title: SolveRequest
      examples:
      - for: temperature
        target: 30
    Solver:
      type: string
      enum:
      - auto
      - normal_equation
      - qr
      - svd
      - gradient_descent
      - lms
      - total_least_squares
      - ridge
      - lasso
      - elastic_net
      - huber
      - bisquare
      - quantile
      - poisson
      - negative_binomial
      - gamma
      - tweedie
      - logistic
      - binomial
      - additive
      - knn
    SolverInfo:
      properties:
        name:
          type: string
          title: Name
        when:
          type: string
          title: When
          description: When to use it.
        options:
          additionalProperties:
            additionalProperties: true
            type: object
          type: object
          title: Options
          description: The JSON Schema of each option, with its default.
        complex:
          type: boolean
          title: Complex
          description: Whether it takes complex numbers.
        updates:
          type: boolean
          title: Updates
          description: Whether /observations can make its next version.
      type: object
      required:
      - name
      - when
      - options
      - complex
      - updates
      title: SolverInfo
    SolverOptions:
      properties:
        standard_errors:
          anyOf:
          - $ref: '#/components/schemas/StandardErrors'
          - type: 'null'
          title: Standard Errors
          description: 'auto, normal_equation, qr, svd, gradient_descent, poisson, negative_binomial, gamma, tweedie,
            logistic, binomial: `classical`; `quasi`, scaled by the dispersion found; `hc3`, where the errors''
            spread varies; `cluster`, where rows come in groups; or `hac`, where errors are autocorrelated. By default
            `classical`, but `quasi` for overdispersed counts and `cluster` with `absorb`.'
        cluster:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Cluster
          description: 'auto, normal_equation, qr, svd, gradient_descent, poisson, negative_binomial, gamma, tweedie,
            logistic, binomial: One or two columns. Rows that share a value may have related errors.'
        lags:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: Lags
          description: 'auto, normal_equation, qr, svd, gradient_descent, poisson, negative_binomial, gamma, tweedie,
            logistic, binomial: For `hac`, how many rows apart errors may be related: by default 1.3 √rows.'
        order_by:
          anyOf:
          - type: string
          - type: 'null'
          title: Order By
          description: 'auto, normal_equation, qr, svd, gradient_descent, poisson, negative_binomial, gamma, tweedie,
            logistic, binomial: For `hac`, the date or number column that orders the rows. By default the table''s
            dates, if it has any.'
        bounds:
          anyOf:
          - additionalProperties:
              items:
                anyOf:
                - type: number
                  format: double
                - type: 'null'
              type: array
            type: object
          - type: 'null'
          title: Bounds
          description: 'auto, normal_equation, qr, svd: The least and the most that a coefficient may be, by term,
            such as {"tv": [0, null]}.'
        learning_rate:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Learning Rate
          description: 'gradient_descent: A fixed step for plain descent. By default each step comes from the data.


            lms: A fixed step. By default it comes from the data.'
        max_iterations:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: Max Iterations
          description: 'gradient_descent: The fit fails past this: by default 100,000, or 2,000 on very wide data.


            huber, bisquare: The fit fails past this: by default 2,000.


            poisson, negative_binomial, gamma, tweedie, logistic, binomial: The fit fails past this: by default
            100.'
        tolerance:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Tolerance
          description: 'gradient_descent: The relative error at which to stop: by default 1e-10, or what float64
            allows.


            huber, bisquare: Stop when a step moves the fit by less than this share of the scale: by default 1e-8.'
        batch_size:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: Batch Size
          description: 'lms: Rows for each update.'
        epochs:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: Epochs
          description: 'lms: Runs through the rows: by default until the weights settle, and 1 in an update.'
        shuffle:
          anyOf:
          - type: boolean
          - type: 'null'
          title: Shuffle
          description: 'lms: Put the rows in a random order first.'
        seed:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: Seed
          description: 'lms: Of that order.


            ridge, lasso, elastic_net: Of those folds.'
        error_scales:
          anyOf:
          - $ref: '#/components/schemas/ErrorScales'
          - type: 'null'
          title: Error Scales
          description: 'total_least_squares: The standard deviation of the errors in each feature and the target;
            1 where not given.'
        exact:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Exact
          description: 'total_least_squares: Columns that have no error. Categories never have any.'
        alpha:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Alpha
          description: 'ridge, lasso, elastic_net: The strength of the penalty, as in scikit-learn. By default cross-validation
            picks it.


            poisson, negative_binomial, gamma, tweedie, logistic, binomial: A ridge penalty on the slopes: 1 / C
            of scikit-learn. By default there is none.'
        folds:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: Folds
          description: 'ridge, lasso, elastic_net: Of the cross-validation that picks `alpha`.'
        l1_ratio:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: L1 Ratio
          description: 'elastic_net: The lasso''s share of the penalty; the rest is ridge''s.'
        tuning:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Tuning
          description: 'huber, bisquare: In scales, how far out a row loses weight: by default 1.345 for huber,
            4.685 for bisquare.'
        quantile:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Quantile
          description: 'quantile: The share of rows that lie below the fit.'
        theta:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Theta
          description: 'negative_binomial: The variance is mean + mean² / theta. By default it is estimated.'
        power:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Power
          description: 'tweedie: The variance grows as the mean to this power: 1 is poisson, 2 is gamma.'
        pairs:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: Pairs
          description: 'additive: The most interactions of two features. Each must earn its place.'
        family:
          anyOf:
          - type: string
            enum:
            - gaussian
            - poisson
            - negative_binomial
            - gamma
            - tweedie
            - binomial
          - type: 'null'
          title: Family
          description: 'additive: By default, the one that best predicts rows that are left out.'
        k:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: K
          description: 'knn: How many neighbours: by default 5. Rows tied with the last count too.'
        task:
          anyOf:
          - $ref: '#/components/schemas/Task'
          - type: 'null'
          title: Task
          description: 'knn: By default classification for a category or boolean target, otherwise regression.'
      additionalProperties: false
      type: object
      title: SolverOptions
      description: Each solver takes its own few.
    StandardErrors:
      type: string
      enum:
      - classical
      - quasi
      - hc3
      - cluster
      - hac
    Task:
      type: string
      enum:
      - regression
      - classification
    Tensor:
      properties:
        name:
          type: string
          title: Name
        datatype:
          $ref: '#/components/schemas/Datatype'
        shape:
          items:
            type: integer
            format: int64
          type: array
          title: Shape
        data:
          anyOf:
          - type: array
            items: {}
          description: Row by row, flat or nested.
      type: object
      required:
      - name
      - datatype
      - shape
      - data
      title: Tensor
    TensorMetadata:
      properties:
        name:
          type: string
          title: Name
        datatype:
          $ref: '#/components/schemas/Datatype'
        shape:
          items:
            type: integer
            format: int64
          type: array
          title: Shape
      type: object
      required:
      - name
      - datatype
      - shape
      title: TensorMetadata
    TermInflation:
      properties:
        term:
          type: string
          title: Term
        value:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Value
          description: Null for a term that depends on earlier ones.
      type: object
      required:
      - term
      - value
      title: TermInflation
    TermSummary:
      properties:
        term:
          type: string
          title: Term
        label:
          anyOf:
          - type: string
          - type: 'null'
          title: Label
        groups:
          type: integer
          title: Groups
          format: int64
        minimum:
          type: number
          title: Minimum
          format: double
        lower_quartile:
          type: number
          title: Lower Quartile
          format: double
        median:
          type: number
          title: Median
          format: double
        upper_quartile:
          type: number
          title: Upper Quartile
          format: double
        maximum:
          type: number
          title: Maximum
          format: double
      type: object
      required:
      - term
      - label
      - groups
      - minimum
      - lower_quartile
      - median
      - upper_quartile
      - maximum
      title: TermSummary
      description: A term's estimates across the groups that have one.
    TermTest:
      properties:
        term:
          type: string
          title: Term
          description: As a formula writes it, such as `district` or `area:district`.
        df:
          anyOf:
          - type: integer
            format: int64
          - type: number
            format: double
          description: How many of its coefficients are tested; of a smooth, how many they are worth.
        statistic:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Statistic
          description: Null if it has none, or more than its clusters can test.
        p_value:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: P Value
      type: object
      required:
      - term
      - df
      - statistic
      - p_value
      title: TermTest
    TimeAxis:
      properties:
        column:
          type: string
          title: Column
        step:
          type: string
          title: Step
          examples:
          - trading day
          - 15 minutes
        season:
          type: integer
          title: Season
          description: The steps in a cycle; 1 for none.
          format: int64
        first:
          anyOf:
          - type: string
          - type: integer
            format: int64
        last:
          anyOf:
          - type: string
          - type: integer
            format: int64
        next:
          anyOf:
          - type: string
          - type: integer
            format: int64
      type: object
      required:
      - column
      - step
      - season
      - first
      - last
      - next
      title: TimeAxis
      description: A time series' calendar. Times are ISO dates on its clock, or whole numbers; with groups, those
        of any group.
    Total:
      properties:
        group:
          anyOf:
          - additionalProperties:
              anyOf:
              - type: string
              - type: boolean
              - type: integer
                format: int64
              - type: number
                format: double
            type: object
          - type: 'null'
          title: Group
          description: From a grouped model.
        prediction:
          type: number
          title: Prediction
          description: The sum of the steps' means. Under a root or a log, each is above its median.
          format: double
        lower:
          type: number
          title: Lower
          format: double
        upper:
          type: number
          title: Upper
          format: double
      type: object
      required:
      - prediction
      - lower
      - upper
      title: Total
    Validation:
      properties:
        holdout:
          anyOf:
          - type: number
            exclusiveMaximum: 1.0
            exclusiveMinimum: 0.0
            format: double
          - type: 'null'
          title: Holdout
          description: The share of rows to hold out.
        folds:
          anyOf:
          - type: integer
            maximum: 100.0
            minimum: 2.0
            format: int64
          - type: 'null'
          title: Folds
        seed:
          type: integer
          exclusiveMaximum: 4294967296.0
          minimum: 0.0
          title: Seed
          description: 'Default: `0`.'
          format: int64
        order_by:
          anyOf:
          - type: string
          - type: 'null'
          title: Order By
          description: 'A date or number column: test on later rows only, instead of random ones.'
        refit:
          type: boolean
          title: Refit
          description: 'After a holdout, fit the final coefficients on all rows. Default: `false`.'
      additionalProperties: false
      type: object
      title: Validation
      description: Give `holdout` or `folds`. The scores go to `metrics.test`.
    VarianceInflation:
      properties:
        concern:
          anyOf:
          - type: boolean
          - type: 'null'
          title: Concern
          description: Whether to act on it; null where it does not apply.
        advice:
          type: string
          title: Advice
        terms:
          items:
            $ref: '#/components/schemas/TermInflation'
          type: array
          title: Terms
          default: []
      type: object
      required:
      - concern
      - advice
      - terms
      title: VarianceInflation
    VersionPage:
      properties:
        items:
          items:
            $ref: '#/components/schemas/VersionSummary'
          type: array
          title: Items
        next_cursor:
          anyOf:
          - type: string
          - type: 'null'
          title: Next Cursor
          description: Null on the last page.
      type: object
      required:
      - items
      - next_cursor
      title: VersionPage
    VersionSummary:
      properties:
        name:
          type: string
          title: Name
          examples:
          - stock
        version:
          type: integer
          title: Version
          format: int64
        aliases:
          items:
            type: string
          type: array
          title: Aliases
          description: The aliases that point to this version.
          examples:
          - - live
        origin:
          type: string
          enum:
          - fit
          - update
          - import
          title: Origin
        solver:
          type: string
          title: Solver
        target:
          type: string
          title: Target
        dataset:
          anyOf:
          - type: string
          - type: 'null'
          title: Dataset
          description: The id of the dataset that it was fitted on.
        parent:
          anyOf:
          - type: integer
            format: int64
          - type: 'null'
          title: Parent
          description: The version that an update went on from.
        job:
          anyOf:
          - type: string
          - type: 'null'
          title: Job
          description: The id of the job that made it.
        created_at:
          type: string
          format: date-time
          title: Created At
      type: object
      required:
      - name
      - version
      - aliases
      - origin
      - solver
      - target
      - dataset
      - parent
      - job
      - created_at
      title: VersionSummary
    WorstGroup:
      properties:
        group:
          additionalProperties: true
          type: object
          title: Group
          examples:
          - store: a
        rows:
          type: integer
          title: Rows
          format: int64
        rmse:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Rmse
        bias:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Bias
        log_loss:
          anyOf:
          - type: number
            format: double
          - type: 'null'
          title: Log Loss
        ratio:
          type: number
          title: Ratio
          description: The group's error over what its own fit led one to expect.
          format: double
      type: object
      required:
      - group
      - rows
      - rmse
      - bias
      - log_loss
      - ratio
      title: WorstGroup
  securitySchemes:
    key:
      type: http
      scheme: bearer
      description: From `fitline keys create`.
tags:
- name: datasets
  description: Tables to fit on.
- name: models
  description: Fits, and the numbered versions that they make.
- name: jobs
  description: Fits and updates as they run in the background.
- name: predictions
  description: Answers for new rows.
- name: analysis
  description: Profiles, diagnostics and plots.
- name: inference
  description: The Open Inference Protocol, for KServe and Triton clients.
- name: operations
  description: Health and metrics.
