//! Schemas, which describe rows.

pub const BYTE: i32 = 1;
pub const INT16: i32 = 2;
pub const INT32: i32 = 3;
pub const INT64: i32 = 4;
pub const FLOAT: i32 = 5;
pub const DOUBLE: i32 = 6;
pub const STRING: i32 = 7;
pub const BOOLEAN: i32 = 8;
pub const BYTES: i32 = 9;

messages! {
    Schema {
        1 fields: Vec<Field> [message, repeated],
        2 id: String [string],
        4 encoding_positions_set: bool [bool],
    }
    Field {
        1 name: String [string],
        2 description: String [string],
        3 field_type: Option<FieldType> [message, optional],
        4 id: i32 [int32],
        5 encoding_position: i32 [int32],
    }
    FieldType {
        1 nullable: bool [bool],
        2 atomic_type: i32 [int32],
        3 array_type: Option<Box<ListType>> [message, optional, boxed],
        4 iterable_type: Option<Box<ListType>> [message, optional, boxed],
        5 map_type: Option<Box<MapType>> [message, optional, boxed],
        6 row_type: Option<RowType> [message, optional],
        7 logical_type: Option<Box<LogicalType>> [message, optional, boxed],
    }
    ListType {
        1 element_type: Option<Box<FieldType>> [message, optional, boxed],
    }
    MapType {
        1 key_type: Option<Box<FieldType>> [message, optional, boxed],
        2 value_type: Option<Box<FieldType>> [message, optional, boxed],
    }
    RowType {
        1 schema: Option<Schema> [message, optional],
    }
    LogicalType {
        1 urn: String [string],
        3 representation: Option<Box<FieldType>> [message, optional, boxed],
    }
}

impl Schema {
    /// The SDKs know a schema by its `id`, which must be a UUID. Each field is a name, a type and a description.
    pub fn new<'a>(id: &str, fields: impl IntoIterator<Item = (&'a str, FieldType, &'a str)>) -> Self {
        let field = |(number, (name, field_type, description)): (i32, (&str, FieldType, &str))| Field {
            name: name.into(),
            description: description.into(),
            field_type: Some(field_type),
            id: number,
            encoding_position: number,
        };
        Self { fields: (0..).zip(fields).map(field).collect(), id: id.into(), encoding_positions_set: false }
    }
}

impl FieldType {
    pub fn atomic(atomic_type: i32) -> Self {
        Self { atomic_type, ..Self::default() }
    }

    pub fn row(schema: Schema) -> Self {
        Self { row_type: Some(RowType { schema: Some(schema) }), ..Self::default() }
    }

    pub fn array(element: Self) -> Self {
        Self { array_type: Some(ListType { element_type: Some(element.into()) }.into()), ..Self::default() }
    }

    pub fn or_null(self) -> Self {
        Self { nullable: true, ..self }
    }
}
